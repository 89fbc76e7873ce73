import { hasCode, warn } from "./errors.js";

/** Background upkeep: at once, then at an interval, never two at a time. Between runs it lets the process exit. */
export class Periodic {
  readonly #stop = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #round: () => Promise<void>;
  #running: Promise<void> | undefined;
  #due = false;
  /** Those who wait for the round that is due. */
  #waiting: (() => void)[] = [];

  constructor(what: string, intervalSeconds: number, work: (signal: AbortSignal) => Promise<unknown>) {
    this.#round = async () => {
      await work(this.#stop.signal).catch((error: unknown) => {
        // Callers hear of an outage from their own requests, and the next round makes up for this one.
        if (!this.#stop.signal.aborted && !hasCode(error, "database_unavailable")) warn(`Could not ${what}`, error);
      });
    };
    this.#timer = setInterval(() => this.#running || this.soon(), intervalSeconds * 1000).unref();
    this.soon();
  }

  /** Has a round begin now, or as soon as the one that is running has ended. */
  soon(): void {
    if (this.#stop.signal.aborted) return;
    this.#due = true;
    this.#running ??= this.#runWhileDue();
  }

  /** The same, and resolves when that round has ended. */
  async next(): Promise<void> {
    if (this.#stop.signal.aborted) return;
    await new Promise<void>((resolve) => {
      this.#waiting.push(resolve);
      this.soon();
    });
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#stop.abort();
    await this.#running;
  }

  async #runWhileDue(): Promise<void> {
    while (this.#due && !this.#stop.signal.aborted) {
      this.#due = false;
      const waiting = this.#waiting.splice(0);
      await this.#round();
      for (const resolve of waiting) resolve();
    }
    for (const resolve of this.#waiting.splice(0)) resolve();
    this.#running = undefined;
  }
}
