import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { after, test } from "node:test";
import { caughtUp, join } from "./support/agents.js";
import { Server } from "./support/server.js";

const server = await Server.start({ mods: [{ name: "workspace.messaging" }] });
after(() => server.remove());

test("a stream goes up and comes down unchanged", async (t) => {
  const agent = await join(t, server);
  const chunks = Array.from({ length: 30 }, () => randomBytes(100_000));
  const described = { filename: "naïve & co.png", mimeType: "image/png", size: 3_000_000 };
  const { fileId, ...uploaded } = await agent.upload(described.filename, Readable.from(chunks), { mimeType: "image/png" });
  const { body, ...downloaded } = await agent.download(fileId);
  assert.deepEqual(uploaded, described);
  assert.deepEqual(downloaded, { fileId, ...described });
  assert.ok((await buffer(body)).equals(Buffer.concat(chunks)));
});

test("only the recipient hears of a file, and can fetch it", async (t) => {
  const [sender, recipient, other] = [await join(t, server), await join(t, server), await join(t, server)];
  const { fileId } = await sender.upload("note.txt", "hello", { to: recipient.agentId });
  const heard = [];
  for (const agent of [recipient, other]) {
    agent.subscribe("workspace.file.uploaded", (file) => heard.push([agent.agentId, file.file_id]), { after: 0 });
    await caughtUp(agent);
  }
  assert.deepEqual(heard, [[recipient.agentId, fileId]]);
  assert.equal(await text((await recipient.download(fileId)).body), "hello");
});

test("a refused or aborted transfer rejects", async (t) => {
  const agent = await join(t, server);
  await assert.rejects(agent.download("no/such"), { name: "ModhostError", code: "not_found", status: 404 });
  await assert.rejects(agent.upload("note.txt", "hello", { signal: AbortSignal.abort() }), { name: "AbortError" });
});
