import { startThread } from "./thread.js";
import type { ChunkWrite } from "./write-chunks.js";

const BATCHES_AHEAD = 2;

/**
 * Most of a large workspace's restore is the kernel making files, so another thread takes what it has time for. If it
 * fails, it only gives its batches back: the caller then meets the fault itself.
 */
export class SecondWriter {
  readonly #thread = startThread({ type: "write" });
  /** For each batch that it has, in order: is told whether that was written. */
  readonly #waiting: ((written: boolean) => void)[] = [];
  #ended = false;

  constructor() {
    this.#thread?.on("message", () => this.#waiting.shift()?.(true));
    this.#thread?.on("exit", () => {
      this.#ended = true;
      for (const tell of this.#waiting.splice(0)) tell(false);
    });
  }

  /** Undefined if it is busy. Otherwise resolves whether the batch was written. */
  offer(writes: ChunkWrite[]): Promise<boolean> | undefined {
    if (!this.#thread || this.#ended || this.#waiting.length >= BATCHES_AHEAD) return undefined;
    this.#thread.postMessage(writes);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Once this resolves, it writes nothing more. */
  async stop(): Promise<void> {
    await this.#thread?.terminate();
  }
}
