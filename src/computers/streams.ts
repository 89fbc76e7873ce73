import { Duplex } from "node:stream";
import type { TurnholdError } from "../core/errors.js";
import type { AttachCall } from "../guest/protocol/services.js";

/** A page's hot-reload socket sends a few bytes now and then for as long as its tab is open. Those are no use of it. */
const HEARTBEAT_BYTES = 96;
const HEARTBEAT_AFTER_MS = 4000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The streams that people have to one computer, and when they last used them. Times are `performance.now()`. */
export class ComputerStreams {
  /** A request or a keystroke, or the end of a run. */
  usedAt = performance.now();
  /** An answer, or a terminal's output. */
  answeredAt = 0;
  typedAt = 0;
  /** Any bytes for the computer at all. */
  writtenAt = 0;
  hasHadTerminal = false;
  readonly #open = new Set<Duplex>();
  readonly #onInput: () => void;
  #ended: TurnholdError | undefined;

  /** Bytes wait in the stream of a frozen computer, so `onInput` has to wake it. */
  constructor(onInput: () => void) {
    this.#onInput = onInput;
  }

  /** Before the guest is asked, so that the computer does not go to sleep under the call. */
  noteCall({ type }: AttachCall): void {
    if (type === "status") return;
    this.writtenAt = performance.now();
    if (type !== "log") this.usedAt = this.writtenAt;
    this.hasHadTerminal ||= type === "terminal";
  }

  /** Gives the caller's end of a channel to the guest. */
  watch(channel: Duplex, { type }: AttachCall): Duplex {
    const isUse = type === "connect" || type === "terminal";
    const last = { in: performance.now(), out: performance.now() };
    const counts = (way: "in" | "out", bytes: number): boolean => {
      const silence = performance.now() - last[way];
      last[way] += silence;
      return isUse && (type === "terminal" || bytes > HEARTBEAT_BYTES || silence < HEARTBEAT_AFTER_MS);
    };
    const stream = new Duplex({
      read: () => void channel.resume(),
      writev: (chunks: { chunk: Buffer }[], done) => {
        const bytes =
          chunks.length === 1 ? (chunks[0]?.chunk as Buffer) : Buffer.concat(chunks.map(({ chunk }) => chunk));
        this.writtenAt = performance.now();
        if (counts("in", bytes.length)) this.usedAt = this.writtenAt;
        if (type === "terminal") this.typedAt = this.writtenAt;
        this.#onInput();
        channel.write(bytes, () => done());
      },
      final: (done) => void channel.end(() => done()),
      destroy: (error, done) => {
        clearInterval(keepsAlive);
        this.#open.delete(stream);
        channel.destroy();
        done(error);
      },
    }).on("error", () => {});
    // Nothing else of a computer's keeps a script alive while it follows a log.
    const keepsAlive = type === "connect" ? undefined : setInterval(() => {}, LONGEST_TIMER_MS);
    channel.on("data", (bytes: Buffer) => {
      if (counts("out", bytes.length)) this.answeredAt = last.out;
      if (!stream.push(bytes)) channel.pause();
    });
    channel.once("end", () => stream.push(null));
    // A moment later, since a computer that has gone closes its channels before anybody has said why.
    const follow = (): unknown => setImmediate(() => stream.destroy());
    channel.once("close", () =>
      channel.readableEnded && !stream.readableEnded ? stream.once("end", follow) : follow(),
    );
    this.#open.add(stream);
    if (this.#ended || channel.destroyed) stream.destroy(this.#ended);
    return stream;
  }

  /** Ends those that are open. The computer may be given more. */
  drop(why: Error): void {
    for (const stream of this.#open) stream.destroy(why);
  }

  /** For a computer that is going. The first reason holds. */
  end(why: TurnholdError): void {
    this.#ended ??= why;
    this.drop(this.#ended);
  }
}
