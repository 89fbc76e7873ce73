/** Git's framing: four hex digits give a packet's length, themselves included. */

export const FLUSH = Buffer.from("0000");

const MAX_PACKET_BYTES = 65_520;

/** What was read is not git's protocol, or is more than is read at once. */
export class GitProtocolError extends Error {}

export function packet(...parts: (string | Uint8Array)[]): Buffer {
  const data = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from((data.length + 4).toString(16).padStart(4, "0")), data]);
}

/** `data` on a band of a multiplexed answer: 1 is the answer itself, and 2 is shown as `remote:`. */
export function onBand(band: 1 | 2, data: Buffer): Buffer {
  const room = MAX_PACKET_BYTES - 5;
  const count = Math.ceil(data.length / room);
  return Buffer.concat(
    Array.from({ length: count }, (_, at) => packet(Uint8Array.of(band), data.subarray(at * room, (at + 1) * room))),
  );
}

/** Reads the packets at the start of a stream, and then gives the rest unread. */
export class PacketReader {
  /** How many bytes the packets so far took. */
  consumed = 0;
  readonly #source: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Buffer>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  /** The next packet's data, or undefined for a flush. */
  async next(): Promise<Buffer | undefined> {
    const digits = (await this.#take(4)).toString("latin1");
    if (digits === "0000") return undefined;
    const length = /^[\da-f]{4}$/i.test(digits) ? Number.parseInt(digits, 16) : 0;
    if (length < 4 || length > MAX_PACKET_BYTES) throw new GitProtocolError("it is not in git's protocol");
    return this.#take(length - 4);
  }

  async *rest(): AsyncGenerator<Buffer> {
    if (this.#held.length > 0) yield this.#held;
    yield* { [Symbol.asyncIterator]: () => this.#source };
  }

  async #take(count: number): Promise<Buffer> {
    const pieces = [this.#held];
    for (let size = this.#held.length; size < count; ) {
      const { done, value } = await this.#source.next();
      if (done) throw new GitProtocolError("it ends too early");
      pieces.push(value);
      size += value.length;
    }
    const bytes = pieces.length > 1 ? Buffer.concat(pieces) : this.#held;
    this.#held = bytes.subarray(count);
    this.consumed += count;
    return bytes.subarray(0, count);
  }
}
