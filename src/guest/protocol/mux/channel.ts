import { Duplex } from "node:stream";
import { FRAME, type Frame, MAX_PAYLOAD_BYTES, misbehaved, NO_PAYLOAD } from "./frames.js";

/** What a channel may have in flight, and so the most that a slow reader makes this side hold. */
const WINDOW_BYTES = 1024 * 1024;

/** Charged for each frame besides its payload, or a million frames of one byte would fit in the window. */
const FRAME_COST = 256;

type Send = (type: number, payload: Buffer, sent?: () => void) => void;

/** For two ends that trust each other. Without it, a channel that breaks closes with no error. */
export interface ChannelErrors {
  /** What a channel is destroyed with is sent with its reset, and the other end is destroyed with the same. */
  encode(error: Error): Buffer;
  decode(bytes: Buffer): Error;
  /** What channels are destroyed with when their mux closes. */
  lost(reason: Error | undefined): Error;
}

/** One of a mux's byte streams. A reader that falls behind holds up its own writer, and no other. */
export class Channel extends Duplex {
  /** Set before `end()`, it is sent with the end. */
  trailer: Buffer = NO_PAYLOAD;
  /** What the other side sent with its end, once that has come. */
  peerLastWords: Buffer | undefined;
  readonly #send: Send;
  readonly #errors: ChannelErrors | undefined;
  #credit = WINDOW_BYTES;
  #owed = 0;
  #hungry = true;
  #peerGone = false;
  #blockedWrite: (() => void) | undefined;

  constructor(send: Send, errors?: ChannelErrors) {
    super();
    this.#send = send;
    this.#errors = errors;
    // A channel's failures show as an early close. None of them may end the process.
    this.on("error", () => {});
  }

  /** The other side has closed it, or is about to, though this side may have more to read. */
  get isLeftByPeer(): boolean {
    return this.#peerGone || (this.writableFinished && this.peerLastWords !== undefined);
  }

  receive({ type, payload }: Frame): void {
    if (type === FRAME.reset) {
      this.#abandon(payload.length > 0 ? this.#errors?.decode(payload) : undefined);
    } else if (type === FRAME.credit) {
      this.#credit += payload.length === 4 ? payload.readUInt32BE(0) : Number.POSITIVE_INFINITY;
      if (this.#credit > WINDOW_BYTES) throw misbehaved("gave credit that it was not owed");
      this.#unblock();
    } else if (this.peerLastWords) {
      throw misbehaved("wrote to a channel that it had ended");
    } else if (type === FRAME.end) {
      this.peerLastWords = payload;
      this.push(null);
    } else {
      this.#owed += payload.length + FRAME_COST;
      if (this.#owed > WINDOW_BYTES) throw misbehaved("sent more than there was room for");
      this.#hungry = this.push(payload);
      this.#grant();
    }
  }

  override _read(): void {
    this.#hungry = true;
    this.#grant();
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    const payload = chunk.subarray(0, MAX_PAYLOAD_BYTES);
    if (payload.length === 0 || this.#peerGone || this.destroyed) {
      done();
    } else if (this.#credit < payload.length + FRAME_COST) {
      this.#blockedWrite = () => this._write(chunk, encoding, done);
    } else {
      this.#credit -= payload.length + FRAME_COST;
      this.#send(FRAME.data, payload, () => this._write(chunk.subarray(payload.length), encoding, done));
    }
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), "binary", done);
  }

  override _final(done: () => void): void {
    this.#send(FRAME.end, this.trailer);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#peerGone && !(this.writableFinished && this.peerLastWords))
      this.#send(FRAME.reset, (error && this.#errors?.encode(error)) ?? NO_PAYLOAD);
    done(error);
  }

  /** What arrived whole before the other side left can still be read. */
  #abandon(error: Error | undefined): void {
    if (this.#peerGone) return;
    this.#peerGone = true;
    this.#unblock();
    if (this.peerLastWords && !this.readableEnded) this.once("end", () => this.destroy(error));
    else this.destroy(error);
  }

  #unblock(): void {
    const write = this.#blockedWrite;
    this.#blockedWrite = undefined;
    write?.();
  }

  #grant(): void {
    if (!this.#hungry || this.#owed < WINDOW_BYTES / 2) return;
    const amount = Buffer.allocUnsafe(4);
    amount.writeUInt32BE(this.#owed);
    this.#owed = 0;
    this.#send(FRAME.credit, amount);
  }
}
