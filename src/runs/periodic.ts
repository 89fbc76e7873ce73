import { hasCode, warn } from "../protocol/errors.js";

/** Background upkeep: at once, then at an interval, never two at a time. Between runs it lets the process exit. */
export class Periodic {
  readonly #stop = new AbortController();
  readonly #timer: NodeJS.Timeout;
  #running: Promise<void> | undefined;

  constructor(what: string, intervalSeconds: number, work: (signal: AbortSignal) => Promise<unknown>) {
    const report = (error: unknown): void => {
      // Callers hear of an outage from their own requests, and the next round makes up for this one.
      if (!this.#stop.signal.aborted && !hasCode(error, "database_unavailable")) warn(`Could not ${what}`, error);
    };
    const tick = (): void => {
      this.#running ??= work(this.#stop.signal)
        .catch(report)
        .then(() => {
          this.#running = undefined;
        });
    };
    this.#timer = setInterval(tick, intervalSeconds * 1000).unref();
    tick();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#stop.abort();
    await this.#running;
  }
}
