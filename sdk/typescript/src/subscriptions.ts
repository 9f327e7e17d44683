import type { Connection } from "./connection.js";
import { type Deferred, deferred } from "./deferred.js";
import { ModhostError } from "./error.js";
import type { Listener, NetworkEvent, SubscribeOptions } from "./events.js";

/** The server's limit. Checked here too, since a huge frame would break every connection it was sent on. */
const MAX_NAME_LENGTH = 256;

interface Subscription {
  readonly id: string;
  /** Listeners with the same key share the subscription. */
  readonly key: string;
  readonly pattern: string;
  readonly source: string | undefined;
  /** Each with its unsubscribe function. */
  readonly listeners: Map<Listener, () => void>;
  readonly placed: Deferred;
  /** Where to resume. */
  after: number | undefined;
}

/** The listeners, and the server's subscriptions that feed them. */
export class Subscriptions {
  readonly #report: (error: unknown, event?: NetworkEvent) => void;
  readonly #onPlaced: () => void;
  readonly #byId = new Map<string, Subscription>();
  readonly #byKey = new Map<string, Subscription>();
  /** Those that the server has never confirmed. */
  readonly #unplaced = new Set<Subscription>();
  #connection: Connection | undefined;
  #lastId = 0;

  constructor(report: (error: unknown, event?: NetworkEvent) => void, onPlaced: () => void) {
    this.#report = report;
    this.#onPlaced = onPlaced;
  }

  add(pattern: string, listener: Listener, { source, after }: SubscribeOptions): () => void {
    if (!pattern || pattern.length > MAX_NAME_LENGTH || (source?.length ?? 0) > MAX_NAME_LENGTH) {
      throw new ModhostError("invalid", `a pattern or a source has from 1 to ${MAX_NAME_LENGTH} characters`);
    }
    if (after !== undefined && !(Number.isSafeInteger(after) && after >= 0)) {
      throw new ModhostError("invalid", "after must be the seq of an event, or 0");
    }
    const id = String(++this.#lastId);
    // History is for the listener that asked for it alone.
    const key = after === undefined ? JSON.stringify([pattern, source]) : id;
    const subscription =
      this.#byKey.get(key) ?? this.#start({ id, key, pattern, source, after, listeners: new Map(), placed: deferred() });

    const { listeners } = subscription;
    const unsubscribe = listeners.get(listener) ?? (() => {
      if (listeners.get(listener) !== unsubscribe) return;
      listeners.delete(listener);
      if (listeners.size > 0) return;
      this.#connection?.send(JSON.stringify({ type: "unsubscribe", id: subscription.id }));
      this.#forget(subscription);
    });
    listeners.set(listener, unsubscribe);
    return unsubscribe;
  }

  async ready(): Promise<void> {
    await Promise.all(Array.from(this.#unplaced, ({ placed }) => placed.promise));
  }

  /** Gives a test of whether the subscriptions made up to now are in place. */
  checkpoint(): () => boolean {
    const lastId = this.#lastId;
    return () => {
      const [oldest] = this.#unplaced;
      return oldest === undefined || Number(oldest.id) > lastId;
    };
  }

  attach(connection: Connection): void {
    this.#connection = connection;
    this.#byId.forEach((subscription) => this.#request(subscription));
  }

  detach(): void {
    this.#connection = undefined;
  }

  confirmed(id: string, after: number): void {
    const subscription = this.#byId.get(id);
    if (!subscription) return;
    subscription.after ??= after;
    this.#release(subscription);
  }

  refused(id: string, error: ModhostError): void {
    const subscription = this.#byId.get(id);
    if (!subscription) return;
    if (error.code === "gone" && subscription.after !== undefined) {
      // The log no longer reaches back that far, but what comes from now on is still wanted.
      subscription.after = undefined;
      this.#request(subscription);
    } else {
      subscription.placed.reject(error);
      this.#forget(subscription);
    }
    this.#report(error);
  }

  dispatch(ids: string[], event: NetworkEvent): void {
    // Copied first, so that what a listener adds or removes affects only later events.
    const listeners: Listener[] = [];
    for (const id of ids) {
      const subscription = this.#byId.get(id);
      if (!subscription) continue;
      subscription.after = event.seq ?? subscription.after;
      listeners.push(...subscription.listeners.keys());
    }
    for (const listener of listeners) void this.#call(listener, event);
  }

  stop(error: ModhostError): void {
    this.detach();
    for (const subscription of this.#byId.values()) {
      subscription.placed.reject(error);
      this.#forget(subscription);
    }
  }

  async #call(listener: Listener, event: NetworkEvent): Promise<void> {
    try {
      await listener(event.payload, event);
    } catch (error) {
      this.#report(error, event);
    }
  }

  #start(subscription: Subscription): Subscription {
    this.#byId.set(subscription.id, subscription);
    this.#byKey.set(subscription.key, subscription);
    this.#unplaced.add(subscription);
    this.#request(subscription);
    return subscription;
  }

  #request({ id, pattern, source, after }: Subscription): void {
    this.#connection?.send(JSON.stringify({ type: "subscribe", id, pattern, source, after }));
  }

  #forget(subscription: Subscription): void {
    subscription.listeners.clear();
    this.#byId.delete(subscription.id);
    this.#byKey.delete(subscription.key);
    this.#release(subscription);
  }

  #release(subscription: Subscription): void {
    subscription.placed.resolve();
    if (this.#unplaced.delete(subscription)) this.#onPlaced();
  }
}
