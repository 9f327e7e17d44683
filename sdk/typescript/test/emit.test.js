import assert from "node:assert/strict";
import { after, test } from "node:test";
import { connect, ModhostError } from "modhost";
import { caughtUp, collect, join, range, until } from "./support/agents.js";
import { FaultyProxy } from "./support/proxy.js";
import { Server, staff } from "./support/server.js";

const server = await Server.start({
  mods: [{ name: "task_tracker" }],
  events: { "order.created": { type: "object", properties: { total: { type: "number" } } } },
  agent_groups: { staff },
  transports: [{ type: "http", config: { max_message_size: 100_000 } }],
});
after(() => server.remove());

test("connect says why it failed", async (t) => {
  const { url } = server;
  await assert.rejects(connect({ url, agentId: "eve", password: "wrong" }), { code: "unauthenticated", status: 401 });
  await assert.rejects(connect({ url, secret: "wrong" }), { code: "unauthenticated", status: 401 });
  await assert.rejects(connect({ url, agentId: "eve", secret: "both" }), { code: "invalid" });
  await assert.rejects(connect({ url: url.replace("http://", "") }), { code: "invalid" });
  const proxy = await FaultyProxy.start(t, server);
  proxy.budget = () => 0;
  await assert.rejects(connect({ url: proxy.url }), { code: "unreachable" });
  await assert.rejects(connect({ url: proxy.url, agentId: "eve" }), { code: "unreachable" });
});

test("a secret carries on as the same agent", async (t) => {
  const first = await join(t, server, { agentId: "ada" });
  await first.close();
  assert.equal((await join(t, server, { secret: first.secret })).agentId, "ada");
});

test("without credentials a client reads public events only, and cannot emit", async (t) => {
  const [agent, visitor] = [await join(t, server), await join(t, server, { secret: undefined })];
  const seen = collect(visitor, "news.posted");
  await visitor.ready();
  await agent.emit("news.posted", { n: 1 });
  await agent.emit("news.posted", { n: 2 }, { visibility: "public" });
  await until(() => seen.length);
  assert.deepEqual(seen, [2]);
  await assert.rejects(visitor.emit("news.posted", {}), { code: "unauthenticated" });
});

test("events are saved unless save is false, and a repeated id is applied once", async (t) => {
  const agent = await join(t, server);
  const live = collect(agent, "note.taken");
  const saved = await agent.emit("note.taken", { n: 1 }, { id: "once" });
  assert.equal((await agent.emit("note.taken", { n: 2 }, { save: false })).seq, null);
  assert.deepEqual(await agent.emit("note.taken", { n: 3 }, { id: "once" }), saved);
  await agent.emit("note.taken", { n: 4 });
  await caughtUp(agent);
  const history = collect(agent, "note.taken", { after: 0 });
  await caughtUp(agent);
  assert.deepEqual({ live, history }, { live: [1, 2, 4], history: [1, 4] });
});

test("options decide who sees an event", async (t) => {
  const [sender, guest, auditor] = [await join(t, server), await join(t, server), await join(t, server, { password: "sesame", group: "staff" })];
  const seen = [collect(guest, "memo.sent"), collect(auditor, "memo.sent")];
  await Promise.all([guest.ready(), auditor.ready()]);
  await sender.emit("memo.sent", { n: 1 }, { to: guest.agentId });
  await sender.emit("memo.sent", { n: 2 }, { allowedAgents: [guest.agentId] });
  await sender.emit("memo.sent", { n: 3 }, { requiredPermission: "audit" });
  await assert.rejects(sender.emit("memo.sent", { n: 4 }, { target: guest.agentId }), { code: "invalid", message: /target/ });
  await Promise.all([caughtUp(guest), caughtUp(auditor)]);
  assert.deepEqual(seen, [[1, 2], [3]]);
});

test("an emit resolves to the mod's answer, or rejects with the server's problem", async (t) => {
  const agent = await join(t, server);
  assert.deepEqual((await agent.emit("task_tracker.list", {})).data.tasks, []);
  const error = await agent.emit("order.created", { total: "a lot" }).catch((thrown) => thrown);
  assert.ok(error instanceof ModhostError);
  assert.deepEqual([error.code, error.status, error.data.path], ["schema_mismatch", 422, "/total"]);
  await assert.rejects(agent.emit("order.created", { total: 1n }), { code: "invalid" });
});

test("emits are pipelined: all arrive while no result gets back", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  const [sender, reader] = [await join(t, proxy), await join(t, server)];
  const seen = collect(reader, "piped.item");
  await reader.ready();
  proxy.dropReplies();
  const results = Promise.all(range(200).map((n) => sender.emit("piped.item", { n })));
  await until(() => seen.length === 200);
  proxy.cut();
  await results;
  await caughtUp(reader);
  assert.deepEqual(seen, range(200));
});

test("emits past the bounds are refused at once, until there is room", async (t) => {
  for (const bound of [{ maxPendingEmits: 2 }, { maxPendingBytes: 2000 }]) {
    const agent = await join(t, server, bound);
    const emit = () => agent.emit("queue.item", { text: "x".repeat(1000) });
    const pending = [emit(), emit()];
    await assert.rejects(Promise.race([...pending, emit()]), { code: "queue_full" });
    await Promise.all(pending);
    await emit();
  }
});

for (const bytes of [100_001, 12_000_000]) {
  test(`an event of ${bytes} bytes, over the server's limit, fails alone`, async (t) => {
    const agent = await join(t, server);
    const seen = collect(agent, "sized.item");
    const payloads = [{ n: 0 }, { n: 1, text: "x".repeat(bytes) }, { n: 2 }];
    const [before, large, behind] = await Promise.allSettled(payloads.map((payload) => agent.emit("sized.item", payload)));
    assert.deepEqual([before.status, behind.status], ["fulfilled", "fulfilled"]);
    // While the client is still writing, the server's reset can overtake its explanation.
    assert.match(large.reason.code, bytes > 1_000_000 ? /too_large|outcome_unknown/ : /too_large/);
    assert.match(large.reason.message, /max_message_size/);
    await caughtUp(agent);
    assert.deepEqual(seen, [0, 2]);
  });
}

test("an event that breaks every connection without a word is given up", async (t) => {
  const proxy = await FaultyProxy.start(t, server);
  proxy.budget = () => 30_000;
  const agent = await join(t, proxy);
  await assert.rejects(agent.emit("sized.item", { text: "x".repeat(50_000) }), { code: "outcome_unknown" });
  await agent.emit("sized.item", {});
});

test("emits that the server turns away are retried, and never out of order", async (t) => {
  const limited = await Server.start({ rate_limit: { events_per_second: 20, burst: 4 } });
  const agent = await join(t, limited);
  t.after(() => limited.remove());
  const seen = collect(agent, "paced.item");
  const outcomes = await Promise.allSettled(range(12).map((n) => agent.emit("paced.item", { n })));
  const applied = range(12).filter((n) => outcomes[n].status === "fulfilled");
  // A refusal surfaces only if a later emit got in first, so the last one always succeeds.
  assert.equal(applied.at(-1), 11);
  for (const { reason } of outcomes.filter(({ status }) => status === "rejected")) assert.equal(reason.code, "rate_limited");
  await caughtUp(agent);
  assert.deepEqual(seen, applied);
});

test("a refusal surfaces when a later emit has overtaken it", async (t) => {
  const limited = await Server.start({ rate_limit: { events_per_second: 1000, burst: 1 } });
  const agent = await join(t, limited);
  t.after(() => limited.remove());
  const seen = collect(agent, "paced.item");
  const outcomes = await Promise.allSettled(range(200).map((n) => agent.emit("paced.item", { n })));
  await caughtUp(agent);
  assert.ok(outcomes.some(({ reason }) => reason?.code === "rate_limited"));
  assert.deepEqual(seen, range(200).filter((n) => outcomes[n].status === "fulfilled"));
});

test("close lets pending emits finish, and refuses new calls", async (t) => {
  const agent = await join(t, server);
  const pending = agent.emit("last.word", {});
  await agent.close();
  assert.ok((await pending).seq > 0);
  assert.equal(await agent.closed, undefined);
  await assert.rejects(agent.emit("last.word", {}), { code: "closed" });
  assert.throws(() => agent.subscribe("last.word", () => {}), { code: "closed" });
});
