import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { caughtUp, collect, join, range, until } from "./support/agents.js";
import { FaultyProxy, seededRandom } from "./support/proxy.js";
import { Server, staff } from "./support/server.js";

const server = await Server.start({ agent_groups: { staff } });
after(() => server.remove());

for (const seed of [1, 2, 3]) {
  test(`connections cut at random points lose and repeat nothing (seed ${seed})`, async (t) => {
    const proxy = await FaultyProxy.start(t, server);
    const [sender, reader] = [await join(t, proxy), await join(t, proxy)];
    const seen = { own: collect(sender, "cut.*"), all: collect(reader, "cut.*"), odd: collect(reader, "cut.odd") };
    await reader.ready();
    const random = seededRandom(seed);
    proxy.budget = () => Math.floor(random() * 12_000);
    proxy.cut();
    for (const batch of range(30)) {
      await Promise.all(range(10).map((n) => sender.emit(n % 2 ? "cut.odd" : "cut.even", { n: batch * 10 + n })));
    }
    await until(() => seen.own.length >= 300 && seen.all.length >= 300 && seen.odd.length >= 150);
    await Promise.all([caughtUp(sender), caughtUp(reader)]);
    assert.deepEqual(seen, { own: range(300), all: range(300), odd: range(300).filter((n) => n % 2) });
    assert.ok(proxy.cuts > 20, `only ${proxy.cuts} cuts`);
    assert.deepEqual([...sender.errors, ...reader.errors], []);
  });
}

for (const signal of ["SIGKILL", "SIGTERM"]) {
  test(`a server that gets ${signal} in mid-stream and restarts loses and repeats nothing`, async (t) => {
    const [sender, reader] = [await join(t, server), await join(t, server)];
    const seen = collect(reader, "restart.item");
    await reader.ready();
    const results = [];
    const emitSome = () => range(300).forEach(() => results.push(sender.emit("restart.item", { n: results.length })));
    for (let round = 0; round < 2; round++) {
      emitSome();
      await results.at(-300);
      emitSome();
      await server.kill(signal);
      emitSome();
      await server.run();
    }
    await Promise.all(results);
    await until(() => seen.length >= results.length);
    await caughtUp(reader);
    assert.deepEqual(seen, range(results.length));
  });
}

test("a subscription whose confirmation is lost still sees the emit that follows it", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  const agent = await join(t, proxy);
  proxy.dropReplies();
  const seen = collect(agent, "early.item");
  const emitted = agent.emit("early.item", { n: 1 });
  await sleep(100);
  proxy.cut();
  await emitted;
  await caughtUp(agent);
  assert.deepEqual(seen, [1]);
});

test("what the server cannot deduplicate is not sent twice, but may wait for a connection", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  const [sender, reader] = [await join(t, proxy), await join(t, server)];
  const seen = collect(reader, "fleeting.item");
  await reader.ready();
  proxy.dropReplies();
  const lost = Promise.allSettled([sender.emit("system.list_agents", {}), sender.emit("fleeting.item", { n: 1 }, { save: false })]);
  await until(() => seen.length);
  proxy.cut();
  assert.deepEqual((await lost).map(({ reason }) => reason?.code), ["outcome_unknown", "outcome_unknown"]);
  await sender.emit("fleeting.item", { n: 2 }, { save: false });
  await caughtUp(reader);
  assert.deepEqual(seen, [1, 2]);
});

test("an idle connection is kept, and a silently dead one is replaced", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  const sender = await join(t, server);
  const reader = await join(t, proxy, { secret: sender.secret, timeoutMs: 900 });
  const seen = collect(reader, "quiet.item");
  await sleep(1500);
  assert.equal(proxy.connections, 1);
  proxy.dropReplies();
  await sender.emit("quiet.item", { n: 1 });
  await until(() => seen.length);
  assert.deepEqual([seen, proxy.connections, reader.errors], [[1], 2, []]);
});

test("attempts to reconnect slow down", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  await join(t, proxy, { secret: undefined, maxRetryDelayMs: 5000 });
  proxy.budget = () => 0;
  proxy.cut();
  const start = performance.now();
  await until(() => proxy.connections >= 5);
  assert.ok(performance.now() - start >= 740, "four pauses take at least 50, 100, 200 and 400 ms");
});

for (const when of ["connected", "disconnected"]) {
  test(`a client whose id is taken while it is ${when} stops, and leaves the id alone`, async (t) => {
    const proxy = await FaultyProxy.start(t, server);
    // Only with a password can an id be taken from an agent that is still there.
    const loser = await join(t, proxy, { password: "sesame" });
    if (when === "disconnected") proxy.dropReplies();
    const winner = await join(t, server, { agentId: loser.agentId, password: "sesame" });
    if (when === "disconnected") proxy.cut();
    const error = await loser.closed;
    assert.equal(error.code, "unauthenticated");
    assert.match(error.message, /another process took the id/);
    assert.deepEqual(loser.errors, [error]);
    await assert.rejects(loser.emit("any.thing", {}), error);
    const { connections } = proxy;
    await sleep(100);
    assert.equal(proxy.connections, connections);
    await winner.emit("any.thing", {});
  });
}
