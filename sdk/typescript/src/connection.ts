import { openSocket } from "#websocket";
import { ModhostError } from "./error.js";
import type { Socket } from "./websocket.js";
import { type Frame, toError } from "./wire.js";

const AUTH_ID = "auth";
const PROBE_ID = "probe";
// Browsers can neither send pings nor see them, so this asks for something harmless that is always refused.
const PROBE = JSON.stringify({ type: "unsubscribe", id: PROBE_ID });

export interface ConnectionSettings {
  url: string;
  secret: string | undefined;
  timeoutMs: number;
}

export interface ConnectionObserver {
  opened(agentId: string | undefined): void;
  received(frame: Frame): void;
  lost(reason: ModhostError): void;
}

/** One socket, from its handshake until it is lost or closed. */
export class Connection {
  readonly #settings: ConnectionSettings;
  readonly #observer: ConnectionObserver;
  readonly #socket: Socket;
  readonly #watchdog: ReturnType<typeof setInterval>;
  #state: "opening" | "open" | "closed" = "opening";
  #silence: "none" | "begun" | "probed" = "begun";

  constructor(settings: ConnectionSettings, observer: ConnectionObserver) {
    this.#settings = settings;
    this.#observer = observer;
    this.#socket = openSocket(settings.url);
    this.#socket.addEventListener("open", () => this.#authenticate());
    this.#socket.addEventListener("message", ({ data }) => this.#receive(String(data)));
    this.#socket.addEventListener("error", () => this.#loseContact("failed"));
    this.#socket.addEventListener("close", () => this.#loseContact("closed"));
    this.#watchdog = setInterval(() => this.#checkSilence(), settings.timeoutMs / 3);
  }

  send(text: string): void {
    this.#socket.send(text);
  }

  /** The observer hears nothing more. */
  close(): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    clearInterval(this.#watchdog);
    this.#socket.close();
    // A dead peer never finishes the closing handshake, which would keep the process alive.
    this.#socket.terminate?.();
  }

  #authenticate(): void {
    const { secret } = this.#settings;
    if (secret === undefined) this.#open(undefined);
    else this.send(JSON.stringify({ type: "auth", id: AUTH_ID, secret }));
  }

  #open(agentId: string | undefined): void {
    this.#state = "open";
    this.#observer.opened(agentId);
  }

  #receive(text: string): void {
    if (this.#state === "closed") return;
    this.#silence = "none";
    let frame: Frame;
    try {
      frame = JSON.parse(text);
    } catch {
      return this.#loseContact("carried something other than JSON");
    }
    if (frame.type === "authenticated") this.#open(frame.agent_id);
    else if (frame.type === "error" && (frame.id === null || frame.id === AUTH_ID)) this.#lose(toError(frame.error));
    else if (frame.type !== "error" || frame.id !== PROBE_ID) this.#observer.received(frame);
  }

  // It counts ticks rather than time, so a process that was suspended does not blame the server.
  #checkSilence(): void {
    if (this.#silence === "probed") return this.#loseContact("went silent");
    this.#silence = this.#silence === "none" ? "begun" : "probed";
    if (this.#silence === "probed" && this.#state === "open") this.send(PROBE);
  }

  #loseContact(how: string): void {
    this.#lose(new ModhostError("unreachable", `the connection to ${this.#settings.url} ${how}`));
  }

  #lose(reason: ModhostError): void {
    if (this.#state === "closed") return;
    this.close();
    this.#observer.lost(reason);
  }
}
