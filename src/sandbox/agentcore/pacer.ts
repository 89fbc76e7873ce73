import { setTimeout as sleep } from "node:timers/promises";

const BURST_MS = 250;
const SLOWEST_PER_SECOND = 5;
/** Calls that were already on their way are refused too, and must not each halve the rate again. */
const CUT_INTERVAL_MS = 1_000;
const RECOVERY_PER_CALL = 0.2;

/** Spaces calls out. Other replicas share the quota, so the rate halves when AWS throttles, and then creeps back. */
export class RateLimiter {
  readonly #ceiling: number;
  #perSecond: number;
  #nextAt = Number.NEGATIVE_INFINITY;
  #cutAt = Number.NEGATIVE_INFINITY;

  constructor(perSecond: number) {
    this.#ceiling = perSecond;
    this.#perSecond = perSecond;
  }

  /** Takes the next free moment, and says how many milliseconds away it is. */
  reserve(now: number): number {
    this.#nextAt = Math.max(this.#nextAt, now - BURST_MS) + 1000 / this.#perSecond;
    return Math.max(0, this.#nextAt - now);
  }

  async wait(signal?: AbortSignal): Promise<void> {
    const delay = this.reserve(performance.now());
    if (delay > 0) await sleep(delay, undefined, { signal });
  }

  throttled(now: number): void {
    if (now - this.#cutAt < CUT_INTERVAL_MS) return;
    this.#cutAt = now;
    this.#perSecond = Math.max(SLOWEST_PER_SECOND, this.#perSecond / 2);
  }

  accepted(): void {
    this.#perSecond = Math.min(this.#ceiling, this.#perSecond + RECOVERY_PER_CALL);
  }
}
