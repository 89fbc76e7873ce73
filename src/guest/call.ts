import { once } from "node:events";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { type Failure, toFailure } from "../core/errors.js";
import type { Channel } from "./protocol/mux/channel.js";

// Made once: every call ends this way, and a new exception would cost each its stack.
const GIVEN_UP = new DOMException("The host gave the call up.", "AbortError");

/** Aborts when the channel closes. */
export function closingOf(channel: Duplex): AbortSignal {
  const closed = new AbortController();
  channel.once("close", () => closed.abort(GIVEN_UP));
  return closed.signal;
}

export function failedOutcome(error: unknown): { failure: Failure } {
  const { code, message } = toFailure(error);
  return { failure: { code, message: message.slice(0, 4000) } };
}

/** One call from the host. */
export class GuestCall {
  /** Aborts when the host gives the call up. */
  readonly signal: AbortSignal;
  readonly #channel: Channel;

  private constructor(channel: Channel) {
    this.signal = closingOf(channel);
    this.#channel = channel;
  }

  /** Runs a route's handler, and ends the reply with its outcome. */
  static async answer(channel: Channel, handle: (call: GuestCall) => Promise<void>): Promise<void> {
    let outcome = {};
    try {
      await handle(new GuestCall(channel));
    } catch (error) {
      outcome = failedOutcome(error);
    }
    channel.trailer = Buffer.from(JSON.stringify(outcome));
    channel.end().resume();
  }

  get body(): AsyncIterable<Buffer> {
    // The reply shares this channel, so a reader that stops early must leave it whole.
    return this.#channel.iterator({ destroyOnReturn: false });
  }

  json<Message>(): Promise<Message> {
    return json(this.body) as Promise<Message>;
  }

  async write(bytes: Uint8Array | string): Promise<void> {
    this.signal.throwIfAborted();
    if (!this.#channel.write(bytes)) await once(this.#channel, "drain", { signal: this.signal });
  }

  readonly send = (message: object): Promise<void> => this.write(`${JSON.stringify(message)}\n`);
}
