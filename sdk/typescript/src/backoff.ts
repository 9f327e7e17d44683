const FIRST_DELAY_MS = 100;

/** Delays that double, with jitter so that clients that failed together do not return together. */
export class Backoff {
  readonly #maxMs: number;
  #failures = 0;

  constructor(maxMs: number) {
    this.#maxMs = maxMs;
  }

  nextDelay(): number {
    const ceiling = Math.min(this.#maxMs, FIRST_DELAY_MS * 2 ** this.#failures++);
    return (ceiling * (1 + Math.random())) / 2;
  }

  reset(): void {
    this.#failures = 0;
  }
}
