// The package as its users get it: installed in a project of their own.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFile, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { join } from "./support/agents.js";
import { binary, repository, Server } from "./support/server.js";

const sdk = path.join(repository, "sdk/typescript");
const fixture = (name) => path.join(sdk, "test/fixtures", name);
const project = await mkdtemp(path.join(tmpdir(), "modhost-project-"));
const server = await Server.start({
  mods: [{ name: "task_tracker" }, { name: "workspace.messaging" }],
  events: { "order.created": { type: "object", properties: { total: { type: "number" } }, required: ["total"] } },
});
const inProject = { cwd: project, env: { ...process.env, MODHOST_URL: server.url } };
const run = (program, ...args) => promisify(execFile)(program, args, { ...inProject, timeout: 50_000 });

function tsc(...args) {
  const options = ["--strict", "--module", "nodenext", "--lib", "es2024", "--pretty", "false", "--skipLibCheck"];
  const nodeTypes = ["--types", "node", "--typeRoots", path.join(sdk, "node_modules/@types")];
  return run(process.execPath, path.join(sdk, "node_modules/typescript/bin/tsc"), ...options, ...nodeTypes, "network.d.ts", ...args);
}

before(async () => {
  await writeFile(path.join(project, "package.json"), JSON.stringify({ type: "module" }));
  await run("npm", "install", "--offline", "--no-audit", "--prefix", project, sdk);
  await run(binary, "types", "--url", server.url, "-o", "network.d.ts");
  for (const file of [fixture("right.ts"), fixture("wrong.ts"), path.join(repository, "examples/typescript/agent.ts")]) {
    await copyFile(file, path.join(project, path.basename(file)));
  }
  const manual = await readFile(path.join(repository, "docs/typescript.md"), "utf8");
  await writeFile(path.join(project, "manual.ts"), /```ts\n(.*?)```/s.exec(manual)[1]);
});
after(() => Promise.all([server.remove(), rm(project, { recursive: true })]));

test("right payloads pass tsc", async (t) => {
  await tsc("--noEmit", "right.ts", "manual.ts", "agent.ts").catch(({ stdout }) => assert.fail(stdout));

  await t.test("and the manual's example runs", async () => {
    assert.equal((await run(process.execPath, "manual.ts")).stdout, "shop took an order for 42\n");
  });

  await t.test("and the example agent answers", async (inner) => {
    const agent = spawn(process.execPath, ["agent.ts"], { ...inProject, stdio: ["ignore", "pipe", "inherit"] });
    inner.after(() => agent.kill());
    await once(agent.stdout, "data");
    const asker = await join(inner, server);
    const answer = new Promise((resolve) => asker.subscribe("words.counted", resolve));
    const { eventId } = await asker.emit("words.count", { text: "one two  three" });
    assert.deepEqual(await answer, { request: eventId, words: 3 });
  });
});

test("each wrong payload fails tsc", async () => {
  const lines = (await readFile(fixture("wrong.ts"), "utf8")).split("\n");
  const expected = lines.flatMap((line, index) => (line.endsWith("// wrong") ? [`wrong.ts(${index + 1}`] : []));
  const { stdout } = await tsc("--noEmit", "wrong.ts").catch((failure) => failure);
  assert.deepEqual(stdout.match(/^\S+\(\d+/gm), expected);
});

test("the browser build imports nothing of Node's", async () => {
  const asBrowser = (...flags) => run(process.execPath, ...flags, fixture("browser.js"), server.url);
  assert.equal((await asBrowser("--conditions=browser")).stdout, "Hello\n");
  await assert.rejects(asBrowser(), /the package imports ws/);
});
