import { inputDropped, MAX_WAITING_INPUT_BYTES, type TerminalNotice } from "../core/terminal.js";

/** The most that is on its way at once, and so the most that a broken connection leaves in doubt. */
const WINDOW_BYTES = 32 * 1024;

/** What has been typed and has not yet reached the terminal. */
export class TerminalInput {
  readonly #unsent: Uint8Array[] = [];
  #unsentBytes = 0;
  #sentBytes = 0;
  #send: ((bytes: Uint8Array) => void) | undefined;
  #waiting: (() => void)[] = [];

  get isFull(): boolean {
    return this.#unsentBytes >= MAX_WAITING_INPUT_BYTES;
  }

  /** Resolves once little is left to send. */
  add(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; at += WINDOW_BYTES)
      this.#unsent.push(Uint8Array.from(bytes.subarray(at, at + WINDOW_BYTES)));
    this.#unsentBytes += bytes.length;
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.#flush();
    });
  }

  connect(send: (bytes: Uint8Array) => void): void {
    this.#send = send;
    this.#flush();
  }

  /** The server has accounted for this many bytes. */
  settle(bytes: number): void {
    this.#sentBytes -= bytes;
    this.#flush();
  }

  /** Returns how many bytes are in doubt. They are not sent again, since a command could then run twice. */
  disconnect(): number {
    const inDoubt = this.#sentBytes;
    [this.#send, this.#sentBytes] = [undefined, 0];
    return inDoubt;
  }

  /** Gives up what was never sent, and says so. */
  discard(onNotice: ((notice: TerminalNotice) => void) | undefined): void {
    const unsent = this.#unsentBytes;
    [this.#unsent.length, this.#unsentBytes] = [0, 0];
    this.#flush();
    if (unsent > 0) onNotice?.(inputDropped(unsent));
  }

  #flush(): void {
    while (this.#send && this.#sentBytes < WINDOW_BYTES) {
      const bytes = this.#unsent.shift();
      if (!bytes) break;
      this.#unsentBytes -= bytes.length;
      this.#sentBytes += bytes.length;
      this.#send(bytes);
    }
    if (this.#unsentBytes < WINDOW_BYTES) for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
