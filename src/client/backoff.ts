import { abortable } from "../core/abort.js";
import type { TurnholdError } from "../core/errors.js";
import { isPassing } from "./failures.js";

const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 3_000;

export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  return signal ? abortable(work, signal) : work;
}

async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const elapsed = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  await unlessAborted(elapsed, signal).finally(() => clearTimeout(timer));
}

/** Paces one call's attempts, and gives up when they have failed for too long in a row. */
export class Backoff {
  readonly #ms: number;
  readonly #signal: AbortSignal | undefined;
  readonly #onRetry: ((error: TurnholdError) => void) | undefined;
  #failures = 0;
  #since = 0;

  constructor(seconds: number, signal?: AbortSignal, onRetry?: (error: TurnholdError) => void) {
    this.#ms = seconds * 1000;
    this.#signal = signal;
    this.#onRetry = onRetry;
  }

  renew(): void {
    this.#failures = 0;
  }

  /** Resolves when it is time to try again, or throws the error. */
  async after(error: TurnholdError, atLeastMs = 0): Promise<void> {
    if (this.#failures === 0) this.#since = Date.now();
    // Spread out, so that a restarted server does not meet all of its clients at once.
    const backoff = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
    const ms = Math.max(backoff, atLeastMs);
    if (!isPassing(error) || Date.now() + ms > this.#since + this.#ms) throw error;
    this.#onRetry?.(error);
    await pause(ms, this.#signal);
  }
}
