import { EventEmitter, once } from "node:events";

const WINDOW_BYTES = 256 * 1024;

/** The output that a client has been sent and has not acknowledged. */
export class OutputWindow {
  readonly #changes = new EventEmitter();
  #unacknowledged = 0;

  /** Counts bytes that have been sent, and resolves when there is room for more. */
  async take(bytes: number, signal: AbortSignal): Promise<void> {
    this.#unacknowledged += bytes;
    while (this.#unacknowledged >= WINDOW_BYTES) await once(this.#changes, "room", { signal });
  }

  acknowledge(bytes: number): void {
    this.#unacknowledged = Math.max(this.#unacknowledged - bytes, 0);
    this.#changes.emit("room");
  }
}
