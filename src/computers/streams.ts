import { Duplex } from "node:stream";
import type { TurnholdError } from "../core/errors.js";
import type { AttachCall } from "../guest/protocol/services.js";
import { ConnectionTraffic } from "./traffic.js";

/** How long a request that has no answer yet keeps its computer awake. */
const LONGEST_ANSWER_MS = 300_000;

/** The streams that people have to one computer, and when they last used them. Times are `performance.now()`. */
export class ComputerStreams {
  /** A request or a keystroke, or the end of a run. */
  usedAt = performance.now();
  /** An answer, a WebSocket's message or a terminal's output. */
  activeAt = 0;
  /** Any bytes for the computer at all. */
  writtenAt = 0;
  hasHadTerminal = false;
  readonly #open = new Map<Duplex, ConnectionTraffic | undefined>();
  readonly #onInput: () => void;
  #ended: TurnholdError | undefined;

  /** Bytes wait in the stream of a frozen computer, so `onInput` has to wake it. */
  constructor(onInput: () => void) {
    this.#onInput = onInput;
  }

  /** A service is working on a request. */
  get awaitsAnswer(): boolean {
    const since = performance.now() - LONGEST_ANSWER_MS;
    return [...this.#open.values()].some((traffic) => traffic?.askedAt !== undefined && traffic.askedAt > since);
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
    const traffic = type === "connect" ? new ConnectionTraffic(performance.now()) : undefined;
    const note = (way: "in" | "out", bytes: Buffer): void => {
      const now = performance.now();
      const kind = type === "terminal" ? (way === "in" ? "use" : "activity") : traffic?.note(way, bytes, now);
      if (kind === "use") this.usedAt = now;
      if (kind === "activity") this.activeAt = now;
      if (way === "in") this.writtenAt = now;
    };
    const stream = new Duplex({
      read: () => void channel.resume(),
      writev: (chunks: { chunk: Buffer }[], done) => {
        const bytes =
          chunks.length === 1 ? (chunks[0]?.chunk as Buffer) : Buffer.concat(chunks.map(({ chunk }) => chunk));
        note("in", bytes);
        this.#onInput();
        channel.write(bytes, () => done());
      },
      final: (done) => void channel.end(() => done()),
      destroy: (error, done) => {
        this.#open.delete(stream);
        channel.destroy();
        done(error);
      },
    }).on("error", () => {});
    channel.on("data", (bytes: Buffer) => {
      note("out", bytes);
      if (!stream.push(bytes)) channel.pause();
    });
    channel.once("end", () => stream.push(null));
    // A moment later, since a computer that has gone closes its channels before anybody has said why.
    const follow = (): unknown => setImmediate(() => stream.destroy());
    channel.once("close", () =>
      channel.readableEnded && !stream.readableEnded ? stream.once("end", follow) : follow(),
    );
    this.#open.set(stream, traffic);
    if (this.#ended || channel.destroyed) stream.destroy(this.#ended);
    return stream;
  }

  /** Ends those that are open. The computer may be given more. */
  drop(why: Error): void {
    for (const stream of this.#open.keys()) stream.destroy(why);
  }

  /** For a computer that is going. The first reason holds. */
  end(why: TurnholdError): void {
    this.#ended ??= why;
    this.drop(this.#ended);
  }
}
