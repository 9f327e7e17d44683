import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const repository = fileURLToPath(new URL("../../../../", import.meta.url));
export const binary = resolve(repository, process.env.SERVER || "target/release/modhost");

/** A group for `agent_groups`, whose password is "sesame". */
export const staff = { password_hash: createHash("sha256").update("sesame").digest("hex"), metadata: { permissions: ["audit"] } };

/** The real server, on loopback, with its data in a temporary folder. */
export class Server {
  port = 0;
  #folder;
  #process;
  #exited;

  /** `network` is the `network:` section of network.yaml. */
  static async start(network = {}) {
    const server = new Server();
    server.#folder = await mkdtemp(join(tmpdir(), "modhost-server-"));
    await writeFile(join(server.#folder, "network.yaml"), JSON.stringify({ network: { name: "test", mods: [], ...network } }));
    await server.run();
    return server;
  }

  get url() {
    return `http://127.0.0.1:${this.port}`;
  }

  /** Keeps the port and the data of the run before. */
  async run() {
    this.#process = spawn(binary, ["run", this.#folder, "--data-dir", join(this.#folder, "data"), "--port", String(this.port)]);
    this.#exited = once(this.#process, "close");
    let output = "";
    this.#process.stderr.on("data", (chunk) => (output += chunk));
    const listening = new Promise((found) => {
      this.#process.stdout.on("data", (chunk) => {
        const port = /http:\/\/127\.0\.0\.1:(\d+)\n/.exec((output += chunk))?.[1];
        if (port) found(Number(port));
      });
    });
    this.port = await Promise.race([listening, this.#exited.then(() => Promise.reject(new Error(`the server exited: ${output}`)))]);
  }

  async kill(signal = "SIGKILL") {
    this.#process.kill(signal);
    await this.#exited;
  }

  async remove() {
    await this.kill();
    await rm(this.#folder, { recursive: true });
  }
}
