import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A bad network between a client and the server. */
export class FaultyProxy {
  connections = 0;
  cuts = 0;
  /** What the server has sent. Its WebSocket frames are not masked, so they can be searched. */
  fromServer = "";
  /** How many bytes each new connection carries, both ways together, before it is cut. */
  budget = () => Infinity;
  #links = new Set();
  #listener;

  static async start(t, server) {
    const proxy = new FaultyProxy();
    proxy.#listener = createServer({ noDelay: true }, (client) => proxy.#link(client, server.port)).listen(0, "127.0.0.1");
    await once(proxy.#listener, "listening");
    t.after(() => {
      proxy.#listener.close();
      proxy.cut();
    });
    return proxy;
  }

  get url() {
    return `http://127.0.0.1:${this.#listener.address().port}`;
  }

  cut() {
    this.#links.forEach((link) => link.cut());
  }

  /** The open connections stay open, but nothing from the server gets through any more. */
  dropReplies() {
    this.#links.forEach((link) => (link.dropsReplies = true));
  }

  #link(client, port) {
    this.connections++;
    const server = connect({ port, host: "127.0.0.1", noDelay: true });
    let budget = this.budget();
    const link = {
      dropsReplies: false,
      cut: () => {
        if (!this.#links.delete(link)) return;
        this.cuts++;
        client.destroySoon();
        server.destroySoon();
      },
    };
    this.#links.add(link);
    for (const [from, to] of [[client, server], [server, client]]) {
      from.on("error", link.cut).on("close", link.cut).on("data", (chunk) => {
        if (!this.#links.has(link) || (from === server && link.dropsReplies)) return;
        if (from === server) this.fromServer += chunk.toString("latin1");
        to.write(chunk.subarray(0, budget));
        budget -= chunk.length;
        if (budget <= 0) link.cut();
      });
    }
  }
}

/** Numbers from 0 to 1 that depend only on the seed. */
export function seededRandom(seed) {
  let state = seed;
  return () => (state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
}
