import { setImmediate } from "node:timers/promises";

const SLICE_MS = 8;

/** Lets long work share the event loop, and stop. */
export class TimeSlicer {
  readonly signal: AbortSignal;
  #sliceEnd = performance.now() + SLICE_MS;

  constructor(signal: AbortSignal = new AbortController().signal) {
    this.signal = signal;
  }

  async breathe(): Promise<void> {
    if (performance.now() > this.#sliceEnd) {
      await setImmediate();
      this.#sliceEnd = performance.now() + SLICE_MS;
    }
    this.signal.throwIfAborted();
  }
}

/** Runs `work` for at most `ms`. Resolves undefined if that was not enough. */
export async function within<Result>(
  ms: number,
  signal: AbortSignal | undefined,
  work: (pace: TimeSlicer) => Promise<Result>,
): Promise<Result | undefined> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  const abort = (): void => stop.abort(signal?.reason);
  const timer = setTimeout(abort, ms);
  signal?.addEventListener("abort", abort);
  try {
    return await work(new TimeSlicer(stop.signal));
  } catch (error) {
    signal?.throwIfAborted();
    if (stop.signal.aborted) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}
