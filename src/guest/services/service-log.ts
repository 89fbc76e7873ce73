import type { Writable } from "node:stream";

const KEPT_BYTES = 256 * 1024;
const NEWLINE = 10;

const lineOfOurs = (text: string): string => `[turnhold] ${text}\n`;

/** The end of what a service has written. Neither a flood nor a slow reader makes it hold more. */
export class ServiceLog {
  readonly #ring = Buffer.allocUnsafeSlow(KEPT_BYTES);
  /** How many bytes there have ever been. */
  #total = 0;
  #isClosed = false;
  readonly #readers = new Set<() => void>();

  readonly add = (bytes: Buffer): void => {
    const kept = bytes.subarray(-KEPT_BYTES);
    const copied = kept.copy(this.#ring, (this.#total + bytes.length - kept.length) % KEPT_BYTES);
    kept.copy(this.#ring, 0, copied);
    this.#total += bytes.length;
    for (const send of this.#readers) send();
  };

  /** Adds a line of our own. */
  note(text: string): void {
    const inLine = this.#total > 0 && this.#ring[(this.#total - 1) % KEPT_BYTES] !== NEWLINE;
    this.add(Buffer.from(`${inLine ? "\n" : ""}${lineOfOurs(text)}`));
  }

  /** Followers get the rest, and then the end. */
  close(): void {
    this.#isClosed = true;
    for (const send of this.#readers) send();
  }

  /** Writes what is kept, and with `follow` what comes. A follower that falls too far behind is told what it missed. */
  sendTo(reader: Writable, follow: boolean): void {
    let sent = 0;
    const send = (): void => {
      if (reader.writableNeedDrain || !reader.writable) return;
      const bytes = this.#since(sent);
      const missed = this.#total - sent - bytes.length;
      if (missed > 0) reader.write(`${sent > 0 ? "\n" : ""}${lineOfOurs(`${missed} bytes are left out here.`)}`);
      if (bytes.length > 0) reader.write(bytes);
      sent = this.#total;
      if (!follow || this.#isClosed) reader.end();
    };
    if (reader.destroyed) return;
    this.#readers.add(send);
    reader.on("drain", send).once("close", () => this.#readers.delete(send));
    send();
  }

  /** A copy. If its beginning has been overwritten, it begins with a whole line, or at least a whole character. */
  #since(offset: number): Buffer {
    const length = Math.min(this.#total - offset, KEPT_BYTES);
    const start = (this.#total - length) % KEPT_BYTES;
    const bytes = Buffer.concat([this.#ring.subarray(start), this.#ring], length);
    if (length === this.#total - offset) return bytes;
    const lineStart = bytes.subarray(0, 4096).indexOf(NEWLINE) + 1;
    return bytes.subarray(
      lineStart ||
        Math.max(
          0,
          bytes.subarray(0, 4).findIndex((byte) => byte >> 6 !== 2),
        ),
    );
  }
}
