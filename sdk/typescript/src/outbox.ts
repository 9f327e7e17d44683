import { Backoff } from "./backoff.js";
import type { Connection } from "./connection.js";
import { type ErrorCode, ModhostError } from "./error.js";
import type { EmitOptions, EmitResult } from "./events.js";
import { sendFrame } from "./wire.js";

const RETRYABLE: ReadonlySet<ErrorCode> = new Set(["overloaded", "rate_limited", "stopping"]);
/** How long the server recognises a repeated event id. */
const REPEAT_WINDOW_MS = 60 * 60 * 1000;
// When the server hangs up on a large frame, the reset can overtake its explanation.
const LARGE_FRAME_BYTES = 16 << 10;
const LARGE_FRAME_ATTEMPTS = 5;

const utf8 = new TextEncoder();

export interface OutboxLimits {
  maxPendingEmits: number;
  maxPendingBytes: number;
  maxRetryDelayMs: number;
}

interface Emit {
  readonly id: number;
  readonly frame: string;
  readonly bytes: number;
  /** Whether the server would recognise it if it came twice. */
  readonly isRepeatable: boolean;
  readonly maySend: () => boolean;
  readonly resolve: (result: EmitResult) => void;
  readonly reject: (error: ModhostError) => void;
  /** When it was first lost with a connection, after which it may have been applied. */
  lostAt?: number;
  lossesAlone: number;
  /** The server's last reason to retry it. */
  refusal?: ModhostError;
}

/** Emits that have no result yet. It sends them in order, and again where that is safe. */
export class Outbox {
  readonly #limits: OutboxLimits;
  readonly #backoff: Backoff;
  // An emit is in one of these three. Those turned away are the oldest, and those waiting the newest.
  #turnedAway: Emit[] = [];
  readonly #inFlight = new Map<number, Emit>();
  #waiting: Emit[] = [];
  #bytes = 0;
  #lastId = 0;
  #connection: Connection | undefined;
  #largestAnswered = 0;
  #sentAlone: Emit | undefined;
  #retryTimer: ReturnType<typeof setTimeout> | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(limits: OutboxLimits) {
    this.#limits = limits;
    this.#backoff = new Backoff(limits.maxRetryDelayMs);
  }

  add(name: string, payload: unknown, options: EmitOptions, maySend: () => boolean): Promise<EmitResult> {
    return new Promise((resolve, reject) => {
      const { maxPendingEmits, maxPendingBytes } = this.#limits;
      if (this.#size >= maxPendingEmits || this.#bytes >= maxPendingBytes) {
        throw new ModhostError("queue_full", `${this.#size} emits, of ${this.#bytes} bytes, are waiting for their results`);
      }
      const id = ++this.#lastId;
      const frame = sendFrame(id, name, payload, options);
      const bytes = utf8.encode(frame).length;
      const isRepeatable = options.save !== false && !name.startsWith("system.");
      this.#bytes += bytes;
      this.#waiting.push({ id, frame, bytes, isRepeatable, maySend, resolve, reject, lossesAlone: 0 });
      this.flush();
    });
  }

  flush(): void {
    while (this.#connection && !this.#sentAlone && this.#turnedAway.length === 0) {
      const emit = this.#waiting[0];
      if (!emit?.maySend()) break;
      // Alone, a retry cannot be overtaken, and a frame that breaks the connection takes no other with it.
      const goesAlone = emit.refusal !== undefined || (emit.lostAt !== undefined && emit.bytes > this.#largestAnswered);
      if (goesAlone && this.#inFlight.size > 0) break;
      this.#waiting.shift();
      if (emit.lostAt !== undefined && Date.now() - emit.lostAt > REPEAT_WINDOW_MS) {
        this.#fail(emit, outcomeUnknown("it is too late to send it again safely"));
        continue;
      }
      if (goesAlone) this.#sentAlone = emit;
      this.#inFlight.set(emit.id, emit);
      this.#connection.send(emit.frame);
    }
    if (this.#size === 0) this.#onEmpty?.();
  }

  accepted(id: number, result: EmitResult): void {
    const emit = this.#takeAnswered(id);
    if (!emit) return;
    this.#giveUpRetrying();
    this.#backoff.reset();
    this.#bytes -= emit.bytes;
    emit.resolve(result);
    this.#proceed();
  }

  refused(id: number, error: ModhostError): void {
    const emit = this.#takeAnswered(id);
    if (!emit) return;
    if (RETRYABLE.has(error.code)) {
      emit.refusal = error;
      this.#turnedAway.push(emit);
    } else {
      if (error.code === "outcome_unknown") this.#giveUpRetrying();
      if (error.code === "unauthenticated") this.#abandon(emit, error);
      else this.#fail(emit, error);
    }
    this.#proceed();
  }

  attach(connection: Connection): void {
    this.#connection = connection;
    this.#largestAnswered = 0;
    this.flush();
  }

  detach(reason: ModhostError): void {
    this.#connection = undefined;
    const lost = [...this.#inFlight.values()];
    this.#inFlight.clear();
    // The server answers all that came before an oversized frame, and reads nothing after it.
    const oversized = reason.code === "too_large" ? lost.shift() : undefined;
    if (oversized) {
      this.#fail(oversized, new ModhostError("too_large", `${oversized.bytes} bytes are over the server's max_message_size`, { status: 413 }));
    }
    // A server that is stopping has applied none of the later ones either.
    if (lost.length > 0 && !this.#turnedAway.some(({ refusal }) => refusal?.code === "stopping")) this.#giveUpRetrying();
    this.#waiting = [...(oversized ? lost : lost.filter((emit) => this.#survivesLoss(emit))), ...this.#waiting];
    this.#sentAlone = undefined;
    this.#retry();
  }

  /** Calls back once nothing is pending. */
  whenEmpty(callback: () => void): void {
    this.#onEmpty = callback;
    this.flush();
  }

  stop(error: ModhostError): void {
    this.#connection = undefined;
    clearTimeout(this.#retryTimer);
    for (const emit of this.#turnedAway.splice(0)) this.#abandon(emit, error);
    for (const emit of this.#inFlight.values()) this.#fail(emit, outcomeUnknown(error.message));
    for (const emit of this.#waiting.splice(0)) this.#abandon(emit, error);
    this.#inFlight.clear();
  }

  get #size(): number {
    return this.#turnedAway.length + this.#inFlight.size + this.#waiting.length;
  }

  #takeAnswered(id: number): Emit | undefined {
    const emit = this.#inFlight.get(id);
    if (!emit) return undefined;
    this.#inFlight.delete(id);
    this.#sentAlone = undefined;
    this.#largestAnswered = Math.max(this.#largestAnswered, emit.bytes);
    return emit;
  }

  #proceed(): void {
    if (this.#turnedAway.length === 0) this.flush();
    else if (this.#inFlight.size === 0) this.#retryTimer = setTimeout(() => this.#retry(), this.#backoff.nextDelay());
  }

  #retry(): void {
    clearTimeout(this.#retryTimer);
    this.#waiting = [...this.#turnedAway.splice(0), ...this.#waiting];
    this.flush();
  }

  /** For when a later emit may have been applied, so that a retry would come out of order. */
  #giveUpRetrying(): void {
    for (const emit of this.#turnedAway.splice(0)) this.#abandon(emit, emit.refusal!);
  }

  #survivesLoss(emit: Emit): boolean {
    emit.lostAt ??= Date.now();
    if (!emit.isRepeatable) {
      this.#fail(emit, outcomeUnknown("the connection was lost, and the server would not recognise a repeat"));
      return false;
    }
    if (emit === this.#sentAlone && emit.bytes > LARGE_FRAME_BYTES && ++emit.lossesAlone === LARGE_FRAME_ATTEMPTS) {
      this.#fail(emit, outcomeUnknown(`every attempt broke the connection; ${emit.bytes} bytes may be over the server's max_message_size`));
      return false;
    }
    return true;
  }

  /** For an error that says nothing about an earlier attempt, which may have been applied. */
  #abandon(emit: Emit, error: ModhostError): void {
    this.#fail(emit, emit.lostAt === undefined ? error : outcomeUnknown(error.message));
  }

  #fail(emit: Emit, error: ModhostError): void {
    this.#bytes -= emit.bytes;
    emit.reject(error);
  }
}

function outcomeUnknown(why: string): ModhostError {
  return new ModhostError("outcome_unknown", `the event may or may not have been applied: ${why}`);
}
