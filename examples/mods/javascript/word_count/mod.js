// Counts the words that each agent posts. It uses no SDK: wit/ is the whole contract.
// `npm ci && npm run build` makes word_count.wasm, with QuickJS inside.

import state from "modhost:gateway/state@0.1.0";

const PASS = { tag: "pass" };

// A subscription's number is its place here. Counts are kept in the state, since the host may replace an instance at any time.
const handlers = [
  { pattern: "channel.message.posted", mode: "listen", handle: count },
  { pattern: "word_count.get", mode: "intercept", handle: answer },
];

const wordsOf = (agent) => Number(state.get(`words ${agent}`) ?? 0);
const refusal = (kind, message) => ({ kind, message, data: null });

function count({ source, payload }) {
  const text = JSON.parse(payload).content?.text;
  const words = typeof text === "string" ? text.match(/\S+/g) : null;
  if (words) state.put(`words ${source}`, String(wordsOf(source) + words.length));
  return PASS;
}

function answer({ principal }) {
  if (principal.tag !== "agent") return { tag: "reject", val: refusal("forbidden", "only an agent has a count") };
  return { tag: "answer", val: { message: null, data: JSON.stringify({ words: wordsOf(principal.val) }), attachment: null } };
}

export const guest = {
  describe: () => ({
    name: "word_count",
    version: "0.1.0",
    description: "Counts the words that each agent posts",
    stateVersion: 1,
    requiresAdapter: false,
    subscriptions: handlers.map(({ pattern, mode }, handler) => ({ pattern, sourceFilter: null, mode, handler })),
    events: [],
    configSchema: null,
    grants: [],
    entryPoints: [],
  }),
  onLoad() {},
  onEvent: (handler, event) => handlers[handler].handle(event),
  onUnload() {},
  // What a function throws is the error of its WIT result.
  onEntry() {
    throw refusal("not-found", "this mod has no tools");
  },
  runJob() {
    throw refusal("not-found", "this mod has no jobs");
  },
};
