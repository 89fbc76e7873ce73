import type { Readable } from "node:stream";
import type { WebSocket } from "ws";
import type { SocketFrame } from "../../wire/socket.js";
import type { TerminalFrame } from "../../wire/terminal.js";
import type { Allowance } from "../http/allowance.js";
import { MessageMemory, type MessageMemoryRules } from "./message-memory.js";

/** Beyond this many unanswered messages, no more are read. */
const MAX_WAITING = 4;
const MAX_SILENT_INTERVALS = 4;
const MAX_BYTES_BEFORE_PONG = 2 ** 20;
/** How long a client has to answer a close. */
const GOODBYE_MS = 2000;

/** One socket's two directions, each with back-pressure, so that what a client can make the server hold is bounded. */
export class Peer {
  readonly closed: Promise<void>;
  readonly #socket: WebSocket;
  readonly #over = new AbortController();
  #answered: Promise<void> = Promise.resolve();
  #flushed: Promise<void> = Promise.resolve();
  #room: MessageMemory | undefined;
  #waiting = 0;
  #isOverLimit = false;
  #silentIntervals = 0;

  constructor(socket: WebSocket, keepAliveSeconds: number) {
    this.#socket = socket;
    const heartbeat = setInterval(() => {
      if (++this.#silentIntervals > MAX_SILENT_INTERVALS) socket.terminate();
      else socket.ping();
    }, keepAliveSeconds * 1000);
    socket.on("pong", () => this.#heard());
    // Not ws's own pong, which would pile up behind a client that pings and never reads.
    socket.on("ping", (data) => socket.bufferedAmount < MAX_BYTES_BEFORE_PONG && socket.pong(data));
    // After an oversized or malformed frame, ws has begun to close with the code for it.
    socket.on("error", () => this.#over.abort());
    this.closed = new Promise((resolve) =>
      socket.once("close", () => {
        clearInterval(heartbeat);
        this.#over.abort();
        resolve();
      }),
    );
  }

  /** Aborts once either side has begun to close. */
  get signal(): AbortSignal {
    return this.#over.signal;
  }

  /**
   * Messages are answered one at a time, so replies come in their order. `answer` must not reject, and has to close
   * the allowance, which a message has once {@link shareMemory} has been called.
   */
  onMessage(answer: (bytes: Buffer, isBinary: boolean, memory: Allowance | undefined) => Promise<void>): void {
    this.#socket.on("message", (bytes: Buffer, isBinary) => {
      if (++this.#waiting >= MAX_WAITING) this.#socket.pause();
      const room = this.#room?.take();
      this.#answered = this.#answered.then(async () => {
        // Or a client that never reads could have frames pile up, by subscribing again and again.
        await this.#flushed;
        const memory = await room;
        if (this.signal.aborted) memory?.close();
        else await answer(bytes, isBinary, memory);
        this.#heard();
        this.#waiting--;
        this.#readOn();
      });
    });
  }

  /** From now on, a large message waits for room before the rest of it is read from the socket's `stream`. */
  shareMemory(stream: Readable, rules: Omit<MessageMemoryRules, "onChange">): void {
    const onChange = (): void => (this.#room?.isWaiting ? this.#socket.pause() : this.#readOn());
    this.#room = new MessageMemory(this.#socket, stream, { ...rules, onChange });
  }

  /** Stops reading once `bytes` have come over the socket's `stream`, until the function that it returns is called. */
  limitReading(stream: Readable, bytes: number): () => void {
    let left = bytes;
    const count = ({ length }: Buffer): void => {
      left -= length;
      this.#isOverLimit = left < 0;
      if (this.#isOverLimit) this.#socket.pause();
    };
    stream.on("data", count);
    return () => {
      stream.off("data", count);
      this.#isOverLimit = false;
      this.#readOn();
    };
  }

  /** Resolves once the system has taken the frame, or the socket has gone. Await it before making the next. */
  send(frame: SocketFrame): Promise<void> {
    this.#flushed = this.stream(frame);
    return this.#flushed;
  }

  /** The same, but messages are answered meanwhile, so it is only for a sender that they cannot multiply. */
  stream(message: SocketFrame | TerminalFrame | Buffer): Promise<void> {
    return new Promise((resolve) =>
      this.#socket.send(Buffer.isBuffer(message) ? message : JSON.stringify(message), () => {
        // A slow reader's pong is late, but that it reads at all shows that it is there.
        this.#heard();
        resolve();
      }),
    );
  }

  /** For a client that has stopped reading, and so would never see a close. */
  readonly terminate = (): void => this.#socket.terminate();

  close(code: number, reason: string, goodbyeMs = GOODBYE_MS): Promise<void> {
    this.#over.abort();
    this.#socket.close(code, reason);
    const timer = setTimeout(() => this.#socket.terminate(), goodbyeMs);
    return this.closed.then(() => clearTimeout(timer));
  }

  #readOn(): void {
    if (this.#waiting < MAX_WAITING && !this.#isOverLimit && !this.#room?.isWaiting) this.#socket.resume();
  }

  #heard(): void {
    this.#silentIntervals = 0;
  }
}
