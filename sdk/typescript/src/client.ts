import { Backoff } from "./backoff.js";
import { Connection, type ConnectionSettings } from "./connection.js";
import { type Deferred, deferred } from "./deferred.js";
import { ModhostError } from "./error.js";
import type { Answer, EmitOptions, EmitResult, EventName, Listener, NetworkEvent, Payload, SubscribeOptions } from "./events.js";
import * as files from "./files.js";
import { endpoint, request } from "./http.js";
import { Outbox } from "./outbox.js";
import { Subscriptions } from "./subscriptions.js";
import { type Frame, toError, toEvent } from "./wire.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const CLOSE_GRACE_MS = 5_000;
/** A connection that ends sooner counts as one more failure. */
const STABLE_CONNECTION_MS = 1_000;

interface Settings {
  /** Such as `http://127.0.0.1:8700`. */
  url: string | URL;
  /** Gets what listeners throw, refused subscriptions, and why the client stopped. `console.error` by default. */
  onError?: (error: unknown, event?: NetworkEvent) => unknown;
  /** A connection that is silent for this long counts as dead. 30,000 by default. */
  timeoutMs?: number;
  /** The longest pause before reconnecting or retrying. 5,000 by default. */
  maxRetryDelayMs?: number;
  /** With this many emits waiting for results, more are refused. 10,000 by default. */
  maxPendingEmits?: number;
  /** The same for their size. 64 MiB by default. */
  maxPendingBytes?: number;
}

interface Registration {
  /** Registering an id again ends its earlier secret. */
  agentId: string;
  password?: string;
  group?: string;
  metadata?: object;
  secret?: never;
}

/** With neither an id nor a secret, the client can only read public events. */
export type ConnectOptions = Settings & (Registration | { secret?: string; agentId?: never });

/** Rejects if the first attempt fails. From then on the client reconnects by itself. */
export async function connect(options: ConnectOptions): Promise<Client> {
  if (options.agentId !== undefined && options.secret !== undefined) {
    throw new ModhostError("invalid", "give agentId or secret, not both");
  }
  const secret = options.agentId === undefined ? options.secret : await register(options);
  const opened = deferred();
  const client = new Client(options, secret, opened);
  await opened.promise;
  return client;
}

async function register({ url, agentId, password, group, metadata, timeoutMs }: Settings & Registration): Promise<string> {
  const response = await request(endpoint(url, "/v1/agents"), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ agent_id: agentId, password, group, metadata }),
    signal: AbortSignal.timeout(timeoutMs ?? DEFAULT_TIMEOUT_MS),
  });
  return (await response.json()).secret;
}

export class Client {
  readonly #access: files.Access;
  readonly #socketSettings: ConnectionSettings;
  readonly #onError: NonNullable<Settings["onError"]>;
  readonly #backoff: Backoff;
  readonly #outbox: Outbox;
  readonly #subscriptions: Subscriptions;
  readonly #closed = deferred<ModhostError | undefined>();
  #firstOpening: Deferred | undefined;
  #connection: Connection;
  #openedAt: number | undefined;
  #agentId: string | undefined;
  #reconnectTimer: ReturnType<typeof setTimeout> | undefined;
  #closeTimer: ReturnType<typeof setTimeout> | undefined;
  /** Once set, new calls are refused with it. */
  #ending: ModhostError | undefined;

  constructor(settings: Settings, secret: string | undefined, opened: Deferred) {
    const { url, timeoutMs = DEFAULT_TIMEOUT_MS, onError = (error) => console.error("modhost:", error) } = settings;
    const { maxRetryDelayMs = 5_000, maxPendingEmits = 10_000, maxPendingBytes = 64 << 20 } = settings;
    this.#access = { url, secret };
    this.#socketSettings = { url: endpoint(url, "/v1/ws").href.replace(/^http/, "ws"), secret, timeoutMs };
    this.#onError = onError;
    this.#backoff = new Backoff(maxRetryDelayMs);
    this.#outbox = new Outbox({ maxPendingEmits, maxPendingBytes, maxRetryDelayMs });
    this.#subscriptions = new Subscriptions((error, event) => void this.#report(error, event), () => this.#outbox.flush());
    this.#firstOpening = opened;
    this.#connection = this.#dial();
  }

  /** Undefined without credentials. */
  get agentId(): string | undefined {
    return this.#agentId;
  }

  /** For `connect({ url, secret })`, to carry on as the same agent. */
  get secret(): string | undefined {
    return this.#access.secret;
  }

  /** Resolves when the client has stopped for good: to the reason, or to undefined after `close()`. */
  get closed(): Promise<ModhostError | undefined> {
    return this.#closed.promise;
  }

  /** Resolves once the server has applied the event and, unless `save` is false, has it on disk. */
  emit<Name extends EventName>(name: Name, payload: Payload<Name>, options: EmitOptions = {}): Promise<EmitResult<Answer<Name>>> {
    if (this.#ending) return Promise.reject(this.#ending);
    // It waits for earlier subscriptions: one that is lost unconfirmed has no position to resume from.
    return this.#outbox.add(name, payload, options, this.#subscriptions.checkpoint()) as Promise<EmitResult<Answer<Name>>>;
  }

  /** `pattern` is a name, a prefix followed by `*`, or `*`. Returns the function that unsubscribes. */
  subscribe<Pattern extends EventName>(pattern: Pattern, listener: Listener<Pattern>, options: SubscribeOptions = {}): () => void {
    if (this.#ending) throw this.#ending;
    return this.#subscriptions.add(pattern, listener as Listener, options);
  }

  /** Resolves once the server has the subscriptions made so far. Rejects if it refuses one meanwhile. */
  ready(): Promise<void> {
    return this.#ending ? Promise.reject(this.#ending) : this.#subscriptions.ready();
  }

  upload(filename: string, content: files.FileContent, options: files.UploadOptions = {}): Promise<files.UploadedFile> {
    return files.upload(this.#access, filename, content, options);
  }

  download(fileId: string, options: { signal?: AbortSignal } = {}): Promise<files.DownloadedFile> {
    return files.download(this.#access, fileId, options.signal);
  }

  /** Gives pending emits up to five seconds to finish. The agent stays registered. */
  async close(): Promise<void> {
    if (!this.#ending) {
      this.#ending = new ModhostError("closed", "the client is closed");
      this.#closeTimer = setTimeout(() => this.#stop(), CLOSE_GRACE_MS);
      this.#outbox.whenEmpty(() => queueMicrotask(() => this.#stop()));
    }
    await this.closed;
  }

  #dial(): Connection {
    return new Connection(this.#socketSettings, {
      opened: (agentId) => this.#opened(agentId),
      received: (frame) => this.#received(frame),
      lost: (reason) => this.#lost(reason),
    });
  }

  #opened(agentId: string | undefined): void {
    this.#agentId = agentId;
    this.#openedAt = Date.now();
    this.#subscriptions.attach(this.#connection);
    this.#outbox.attach(this.#connection);
    this.#firstOpening?.resolve();
    this.#firstOpening = undefined;
  }

  #received(frame: Frame): void {
    switch (frame.type) {
      case "event":
        return this.#subscriptions.dispatch(frame.subscriptions, toEvent(frame.event));
      case "subscribed":
        return this.#subscriptions.confirmed(frame.id, frame.after);
      case "result":
        if (!frame.success) return this.#outbox.refused(frame.id, toError(frame.error));
        return this.#outbox.accepted(frame.id, { seq: frame.seq, eventId: frame.event_id, data: frame.data, message: frame.message });
      case "error":
        if (typeof frame.id === "number") return this.#outbox.refused(frame.id, toError(frame.error));
        return this.#subscriptions.refused(String(frame.id), toError(frame.error));
    }
  }

  #lost(reason: ModhostError): void {
    if (this.#firstOpening) return this.#firstOpening.reject(reason);
    if (reason.code === "unauthenticated") {
      // Registering again would take the id back, and two processes would fight over it for ever.
      const message = `the secret of ${this.#agentId} no longer works: another process took the id, or the agent was removed`;
      return this.#stop(new ModhostError(reason.code, message, { status: reason.status, cause: reason }));
    }
    // The same positions would be refused again.
    if (reason.code === "gone") return this.#stop(reason);

    if (this.#openedAt !== undefined && Date.now() - this.#openedAt >= STABLE_CONNECTION_MS) this.#backoff.reset();
    this.#openedAt = undefined;
    this.#subscriptions.detach();
    this.#outbox.detach(reason);
    this.#reconnectTimer = setTimeout(() => (this.#connection = this.#dial()), this.#backoff.nextDelay());
  }

  #stop(failure?: ModhostError): void {
    const ending = (this.#ending ??= failure)!;
    clearTimeout(this.#reconnectTimer);
    clearTimeout(this.#closeTimer);
    this.#connection.close();
    this.#outbox.stop(ending);
    this.#subscriptions.stop(ending);
    this.#closed.resolve(failure);
    if (failure) void this.#report(failure);
  }

  async #report(error: unknown, event?: NetworkEvent): Promise<void> {
    try {
      await this.#onError(error, event);
    } catch (failure) {
      console.error("modhost: onError failed:", failure);
    }
  }
}
