// An agent that counts words for whoever asks. docs/typescript.md says how to run it.
import { connect } from "modhost";

declare module "modhost" {
  interface Events {
    "words.count": { text: string };
    "words.counted": { request: string; words: number };
  }
}

const agent = await connect({ url: process.env.MODHOST_URL ?? "http://127.0.0.1:8700", agentId: "counter" });

agent.subscribe("words.count", async ({ text }, event) => {
  const words = text.match(/\S+/g)?.length ?? 0;
  await agent.emit("words.counted", { request: event.id, words }, { to: event.source });
});

await agent.ready();
console.log(`${agent.agentId} is listening`);
