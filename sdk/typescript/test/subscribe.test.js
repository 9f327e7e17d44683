import assert from "node:assert/strict";
import { after, test } from "node:test";
import { caughtUp, collect, join, until } from "./support/agents.js";
import { FaultyProxy } from "./support/proxy.js";
import { Server } from "./support/server.js";

const server = await Server.start();
after(() => server.remove());

test("a listener gets the payload and the event that is emitted right after subscribing", async (t) => {
  const agent = await join(t, server, { agentId: "ada" });
  const received = new Promise((resolve) => agent.subscribe("door.opened", (...args) => resolve(args)));
  const { seq, eventId } = await agent.emit("door.opened", { n: 1 }, { metadata: { trace: "t" } });
  const [payload, { timestamp, ...event }] = await received;
  assert.deepEqual(payload, { n: 1 });
  assert.ok(Math.abs(timestamp - Date.now() / 1000) < 60);
  const sender = { source: "ada", sourceGroup: "guest", target: null, visibility: "network" };
  assert.deepEqual(event, { name: "door.opened", payload, seq, id: eventId, cause: null, metadata: { trace: "t" }, ...sender });
});

test("patterns, source and after choose the events", async (t) => {
  const [agent, other] = [await join(t, server), await join(t, server)];
  const { seq } = await agent.emit("lamp.on", { n: 0 });
  await agent.emit("lamp.on", { n: 1 });
  const seen = {
    exact: collect(agent, "lamp.on"),
    prefix: collect(agent, "lamp.*"),
    source: collect(agent, "lamp.*", { source: other.agentId }),
    history: collect(agent, "lamp.*", { after: seq }),
  };
  await agent.ready();
  await other.emit("lamp.off", { n: 2 });
  await agent.emit("lamp.on", { n: 3 });
  await caughtUp(agent);
  assert.deepEqual(seen, { exact: [3], prefix: [2, 3], source: [2], history: [1, 2, 3] });
});

test("listeners form a set, which is copied before dispatch", async (t) => {
  const agent = await join(t, server);
  const calls = [];
  const added = ({ n }) => calls.push(`added ${n}`);
  const first = ({ n }) => {
    calls.push(`first ${n}`);
    remove();
    agent.subscribe("set.changed", added);
  };
  agent.subscribe("set.changed", first);
  agent.subscribe("set.changed", first);
  const remove = agent.subscribe("set.changed", ({ n }) => calls.push(`removed ${n}`));
  await Promise.all([1, 2].map((n) => agent.emit("set.changed", { n })));
  await caughtUp(agent);
  assert.deepEqual(calls, ["first 1", "removed 1", "first 2", "added 2"]);
});

test("a listener that throws, rejects or never returns affects nobody", async (t) => {
  const reports = [];
  const agent = await join(t, server, { onError: (error, event) => reports.push(`${error.message} ${event.payload.n}`) });
  agent.subscribe("risky.step", () => assert.fail("thrown"));
  agent.subscribe("risky.step", async () => assert.fail("rejected"));
  agent.subscribe("risky.step", () => new Promise(() => {}));
  const seen = collect(agent, "risky.step");
  await Promise.all([1, 2].map((n) => agent.emit("risky.step", { n })));
  await caughtUp(agent);
  assert.deepEqual(seen, [1, 2]);
  assert.deepEqual(reports.toSorted(), ["rejected 1", "rejected 2", "thrown 1", "thrown 2"]);
});

test("the server's subscription goes with its last listener", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  const agent = await join(t, proxy);
  const unsubscribes = [agent.subscribe("lazy.item", () => {}), agent.subscribe("lazy.item", () => {})];
  for (const [index, word] of ["one-left", "none-left"].entries()) {
    unsubscribes[index]();
    await agent.emit("lazy.item", { word });
    await caughtUp(agent);
  }
  assert.match(proxy.fromServer, /one-left/);
  assert.doesNotMatch(proxy.fromServer, /none-left/);
});

test("an old unsubscribe function never drops a newer listener, even the same function", async (t) => {
  const agent = await join(t, server);
  const seen = [];
  const listener = ({ n }) => seen.push(n);
  const fromEndedSubscription = agent.subscribe("stale.item", listener);
  fromEndedSubscription();
  agent.subscribe("stale.item", () => {});
  const fromThisSubscription = agent.subscribe("stale.item", listener);
  fromThisSubscription();
  agent.subscribe("stale.item", listener);
  fromEndedSubscription();
  fromThisSubscription();
  await agent.emit("stale.item", { n: 1 });
  await caughtUp(agent);
  assert.deepEqual(seen, [1]);
});

test("a refused subscription is reported once and holds nothing up", async (t) => {
  const agent = await join(t, server);
  assert.throws(() => collect(agent, "x".repeat(257)), { code: "invalid" });
  assert.throws(() => collect(agent, "some.name", { after: -1 }), { code: "invalid" });
  collect(agent, "control\ncharacter");
  const emitted = agent.emit("some.name", {});
  await assert.rejects(agent.ready(), { code: "invalid", status: 400 });
  await emitted;
  await until(() => agent.errors.length);
  assert.deepEqual(agent.errors.map(({ code }) => code), ["invalid"]);
});
