import { addAbortListener } from "node:events";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { TurnholdError } from "../../core/errors.js";
import { firstLine } from "../../core/first-line.js";
import type { Mux } from "../../guest/protocol/mux/mux.js";
import { ANSWER, type ForwardedCall, MAX_LINE_BYTES } from "./call.js";
import { peerMux } from "./connection.js";

const IDLE_MS = 300_000;

/** The asker's end of its one connection to an owner. */
export class PeerLink {
  readonly #socket: Socket;
  readonly #mux: Mux;
  readonly #idle: NodeJS.Timeout;
  #streams = 0;
  #waiting = 0;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#mux = peerMux(socket);
    this.#idle = setTimeout(() => this.#streams === 0 && this.close(), IDLE_MS).unref();
    void this.closed.then(() => clearTimeout(this.#idle));
  }

  get isOpen(): boolean {
    return this.#mux.isOpen;
  }

  get closed(): Promise<unknown> {
    return this.#mux.closed;
  }

  async attach(forwarded: ForwardedCall, signal: AbortSignal): Promise<Duplex | undefined> {
    signal.throwIfAborted();
    const channel = this.#open();
    channel.write(`${JSON.stringify(forwarded)}\n`);
    const givingUp = addAbortListener(signal, () => channel.destroy());
    if (this.#waiting++ === 0) this.#socket.ref();
    const answer = await firstLine(channel, MAX_LINE_BYTES);
    if (--this.#waiting === 0) this.#socket.unref();
    givingUp[Symbol.dispose]();

    if (answer === ANSWER.attached && !signal.aborted && !channel.errored) return channel;
    channel.destroy();
    signal.throwIfAborted();
    if (answer === ANSWER.noComputer) return undefined;
    throw channel.errored ?? new TurnholdError("computer_lost", "The computer has gone. Try again.");
  }

  close(): void {
    this.#mux.close();
  }

  #open(): Duplex {
    this.#streams++;
    return this.#mux.open("attach").once("close", () => {
      if (--this.#streams === 0 && this.isOpen) this.#idle.refresh();
    });
  }
}
