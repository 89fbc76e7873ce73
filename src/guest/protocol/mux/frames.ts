import { TurnholdError } from "../../../core/errors.js";

/** Raised when host and guest can no longer understand each other, so that users are told to rebuild their image. */
export const GUEST_PROTOCOL_VERSION = "3";

/** A frame is its type (1 byte), its channel (4), its payload's length (4), and the payload. */
export const FRAME = {
  /** Each side's first frame: its protocol version. This much must stay the same in every version. */
  hello: 1,
  /** Begins a channel: the name of a route. */
  open: 2,
  data: 3,
  /** The sender has no more data. From a guest, it may carry the call's outcome. */
  end: 4,
  /** The sender has given the channel up. */
  reset: 5,
  /** The receiver has room for this many more bytes (4). */
  credit: 6,
} as const;

export const MAX_PAYLOAD_BYTES = 128 * 1024;
export const NO_PAYLOAD = Buffer.alloc(0);

const HEADER_BYTES = 9;

export interface Frame {
  type: number;
  channel: number;
  payload: Buffer;
}

export function misbehaved(what: string): TurnholdError {
  return new TurnholdError("guest_misbehaved", `The program in the computer ${what}, so the computer was given up.`);
}

export function encodeFrame({ type, channel, payload }: Frame): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + payload.length);
  bytes.writeUInt8(type, 0);
  bytes.writeUInt32BE(channel, 1);
  bytes.writeUInt32BE(payload.length, 5);
  payload.copy(bytes, HEADER_BYTES);
  return bytes;
}

/** Cuts a byte stream into frames, holding one at most. */
export class FrameReader {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** A copy, so that a small payload does not keep a large chunk in memory. */
  #payload: Buffer | undefined;
  #filled = 0;

  *read(chunk: Buffer): Generator<Frame> {
    for (let at = 0; ; ) {
      const target = this.#payload ?? this.#header;
      const copied = chunk.copy(target, this.#filled, at);
      at += copied;
      this.#filled += copied;
      if (this.#filled < target.length) return;
      this.#filled = 0;
      const type = this.#header.readUInt8(0);
      if (this.#payload) {
        this.#payload = undefined;
        yield { type, channel: this.#header.readUInt32BE(1), payload: target };
        continue;
      }
      const length = this.#header.readUInt32BE(5);
      if (type < FRAME.hello || type > FRAME.credit || length > MAX_PAYLOAD_BYTES)
        throw misbehaved("sent a malformed frame");
      this.#payload = Buffer.allocUnsafe(length);
    }
  }
}
