import { type Duplex, finished } from "node:stream";
import { askSchema } from "../guest/protocol/messages.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import type { TurnHost } from "../harness/turn.js";
import { jsonLines } from "./json-lines.js";

/** For all the questions that are open at once. */
const MAX_BYTES = 16 * 2 ** 20;
/** What the stream has left beside its connections. */
const MAX_OPEN = 128;

/** No model makes this many calls in a turn. It bounds what a guest can make the host remember. */
const MAX_QUESTIONS = 200_000;

/** A harness has two open at most: one that waits, and its last. */
const MAX_STEER_ASKS = 4;

/** What a guest asks of the host during one turn. */
export class GuestQuestions {
  readonly #host: TurnHost;
  readonly #fail: (error: unknown) => void;
  /** Until the host has its answer: a guest that hangs up does not stop the work that it asked for. */
  readonly #open = new Set<Duplex>();
  #bytes = 0;
  #count = 0;
  #steerAsks = 0;
  #closed = false;

  constructor(host: TurnHost, fail: (error: unknown) => void) {
    this.#host = host;
    this.#fail = fail;
  }

  readonly accept = (channel: Duplex): void => {
    this.#open.add(channel);
    this.#answer(channel)
      .catch((error: unknown) => {
        this.close();
        this.#fail(error);
      })
      .finally(() => this.#open.delete(channel));
  };

  /** A question that was begun in the turn must not be finished after it. */
  close(): void {
    this.#closed = true;
    for (const channel of this.#open) channel.destroy();
  }

  async #answer(channel: Duplex): Promise<void> {
    if (this.#open.size > MAX_OPEN) throw misbehaved(`asked more than ${MAX_OPEN} questions at once`);
    if (++this.#count > MAX_QUESTIONS) throw misbehaved(`asked more than ${MAX_QUESTIONS} questions in a turn`);
    const held = { bytes: 0 };
    try {
      for await (const asked of jsonLines(this.#read(channel, held), askSchema, MAX_BYTES)) {
        if (this.#closed) break;
        if (asked.type === "steers") this.#countSteerAsk(channel);
        const answer = asked.type === "steers" ? this.#host.steers?.(asked) : this.#host[asked.type](asked.call);
        if (!answer) throw misbehaved("asked for steers in a turn that has none");
        channel.end(JSON.stringify(await answer)).resume();
        return;
      }
      channel.destroy();
    } finally {
      this.#bytes -= held.bytes;
    }
  }

  /** Each answer may be megabytes, which are held until the guest reads them. */
  #countSteerAsk(channel: Duplex): void {
    if (++this.#steerAsks > MAX_STEER_ASKS) throw misbehaved("asked for steers again without reading the answer");
    finished(channel, { readable: false }, () => this.#steerAsks--);
  }

  async *#read(channel: Duplex, held: { bytes: number }): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of channel.iterator({ destroyOnReturn: false })) {
        held.bytes += chunk.length;
        this.#bytes += chunk.length;
        if (this.#bytes > MAX_BYTES) break;
        yield chunk;
      }
    } catch {
      // The computer is gone, which the turn's own call reports.
    }
    if (this.#bytes > MAX_BYTES) throw misbehaved("asked too much at once");
  }
}
