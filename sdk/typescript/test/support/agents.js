import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "modhost";

let agents = 0;

/** A new agent that is closed when the test ends. `errors` collects what goes to `onError`. */
export async function join(t, { url }, options = {}) {
  const errors = [];
  const identity = "secret" in options ? {} : { agentId: `agent-${++agents}` };
  const client = await connect({ url, ...identity, maxRetryDelayMs: 20, onError: (error) => errors.push(error), ...options });
  t.after(() => client.close());
  return Object.assign(client, { errors });
}

/** Subscribes, and gives a list that fills with the `n` of each payload. */
export function collect(client, pattern, options) {
  const numbers = [];
  client.subscribe(pattern, ({ n }) => numbers.push(n), options);
  return numbers;
}

export async function until(condition) {
  const deadline = Date.now() + 15_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `timed out waiting for ${condition}`);
    await sleep(5);
  }
}

/** Resolves once the client has been given all that was sent before. */
export async function caughtUp(client) {
  let isBack = false;
  const unsubscribe = client.subscribe("marker.sent", () => (isBack = true), { source: client.agentId });
  await client.emit("marker.sent", {});
  await until(() => isBack);
  unsubscribe();
}

export const range = (length) => Array.from({ length }, (_, n) => n);
