import type { Readable } from "node:stream";
import type { WebSocket } from "ws";
import type { Allowance } from "../http/allowance.js";

/** A message of up to this size is read without asking for room. */
const FREE_BYTES = 64 << 10;
/** What a client's ping or pong has besides its data. */
const CONTROL_FRAME_BYTES = 6;

export interface MessageMemoryRules {
  /** For the next message, in the name of the socket's user. */
  allowance(): Allowance;
  /** What the largest message may take. */
  bytes: number;
  /** Is told when `isWaiting` has changed. */
  onChange(): void;
}

/** Has a socket's large messages wait for room in memory before the rest of them is read. */
export class MessageMemory {
  isWaiting = false;
  readonly #rules: MessageMemoryRules;
  #arrived = 0;
  #room: Allowance | undefined;
  #granted: Promise<unknown> = Promise.resolve();

  constructor(socket: WebSocket, stream: Readable, rules: MessageMemoryRules) {
    this.#rules = rules;
    const end = (): void => socket.terminate();
    // Before ws's own listener, which is the one that ends a message.
    stream.prependListener("data", ({ length }: Buffer) => {
      this.#arrived += length;
      if (!this.#room && this.#arrived > FREE_BYTES) this.#ask(end);
      else if (!this.isWaiting) this.#room?.awaitClient(end);
    });
    for (const event of ["ping", "pong"]) {
      socket.on(event, ({ length }: Buffer) => {
        this.#arrived -= length + CONTROL_FRAME_BYTES;
      });
    }
    socket.once("close", () => this.#room?.close());
  }

  /** The allowance of the message that has just ended. It is the caller's to close. */
  async take(): Promise<Allowance> {
    const room = this.#room ?? this.#rules.allowance();
    room.clientMoved();
    [this.#room, this.#arrived] = [undefined, 0];
    await this.#granted;
    return room;
  }

  #ask(end: () => void): void {
    const room = this.#rules.allowance();
    this.#room = room;
    this.#setWaiting(true);
    room.refusable = false;
    this.#granted = room
      .hold(this.#rules.bytes)
      .then(() => this.#room === room && room.awaitClient(end))
      .catch(() => {})
      .finally(() => this.#setWaiting(false));
  }

  #setWaiting(isWaiting: boolean): void {
    this.isWaiting = isWaiting;
    this.#rules.onChange();
  }
}
