import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const PIECE_BYTES = 64 * 1024;
/** What a command writes a line at a time is gathered for this long. */
const GATHER_MS = 50;

/** Sends a command's output as it comes. A command that writes faster than the host reads has to wait. */
export class OutputStream {
  readonly #output: Readable;
  readonly #send: (piece: Buffer) => Promise<void>;
  #waiting = Buffer.alloc(0);
  #sending: Promise<void> | undefined;
  #hasExited = false;

  constructor(output: Readable, send: (piece: Buffer) => Promise<void>) {
    this.#output = output.on("data", this.#take);
    this.#send = send;
  }

  /** What is left in the pipe is read at once, whatever the host's pace. */
  noteExit(): void {
    this.#hasExited = true;
    this.#output.resume();
  }

  /** Reads no more, and resolves once all that was read has been sent. */
  async end(): Promise<void> {
    this.#output.off("data", this.#take);
    await this.#sending;
  }

  readonly #take = (chunk: Buffer): void => {
    this.#waiting = Buffer.concat([this.#waiting, chunk]);
    if (this.#waiting.length >= (this.#hasExited ? 16 : 1) * PIECE_BYTES) this.#output.pause();
    // A send fails only with its call, which also kills the command.
    this.#sending ??= this.#sendAll().catch(() => {});
  };

  async #sendAll(): Promise<void> {
    while (this.#waiting.length > 0) {
      const piece = this.#waiting.subarray(0, PIECE_BYTES);
      this.#waiting = this.#waiting.subarray(PIECE_BYTES);
      await this.#send(piece);
      if (this.#waiting.length < PIECE_BYTES) this.#output.resume();
      if (piece.length < PIECE_BYTES / 16 && !this.#hasExited) await sleep(GATHER_MS);
    }
    this.#sending = undefined;
  }
}
