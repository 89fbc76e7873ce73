import { once } from "node:events";
import type { Duplex } from "node:stream";
import { outOfMemory, TurnholdError } from "../core/errors.js";
import { type GuestRoute, outcomeSchema } from "../guest/protocol/messages.js";
import type { Channel } from "../guest/protocol/mux/channel.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import { Mux } from "../guest/protocol/mux/mux.js";
import { parseGuestJson } from "./json-lines.js";
import type { GuestLink } from "./provider.js";

/** The agent can stop its guest. One that leaves a ping unanswered for a minute during a call is given up. */
const PING_INTERVAL_MS = 5_000;
const MAX_MISSED_PINGS = 12;

/** The guest carries 128 connections at once. The rest are for its questions. */
const MAX_CHANNELS = 256;

type Body = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

export const refuse = (channel: Duplex): void => void channel.destroy();

async function upload(body: Body, channel: Channel, signal: AbortSignal): Promise<void> {
  for await (const chunk of body) {
    // A channel that broke is reported by its reader. Only the body's own failure is thrown from here.
    if (signal.aborted || channel.destroyed) return;
    if (!channel.write(chunk)) await once(channel, "drain", { signal }).catch(() => {});
  }
  channel.end();
}

/** The host's end of the guest stream. It keeps the process alive only while a call or a stream is waiting. */
export class GuestStream {
  /** Is given each connection made to the gateway port in the computer. */
  onConnection = refuse;
  /** Is given each question that a harness has for the host. */
  onAsk = refuse;
  readonly #link: GuestLink;
  readonly #mux: Mux;
  #calls = 0;
  #streams = 0;
  #paused = false;
  #expectsConnections = false;
  #isReferenced = false;
  #watchdog: NodeJS.Timeout | undefined;

  constructor(link: GuestLink) {
    this.#link = link;
    this.#mux = new Mux({
      input: link.stream,
      output: link.stream,
      side: "host",
      maxAccepted: MAX_CHANNELS,
      accept: (route, channel) => (route === "ask" ? this.onAsk(channel) : this.onConnection(channel)),
    });
    link.unref?.();
  }

  /** Resolves when the guest can no longer be reached, for whatever reason. */
  get closed(): Promise<unknown> {
    return this.#mux.closed;
  }

  /** While set, silence is expected. */
  get paused(): boolean {
    return this.#paused;
  }

  set paused(paused: boolean) {
    this.#paused = paused;
    this.#reference();
  }

  /** From now on a service or a terminal may connect to the gateway, with no call under way. */
  expectConnections(): void {
    this.#expectsConnections = true;
    this.#reference();
  }

  /** Makes a call and yields its reply. Throws what the guest, the body or the signal failed with. */
  async *call(route: GuestRoute, body: Body, signal?: AbortSignal): AsyncGenerator<Buffer> {
    signal?.throwIfAborted();
    const channel = this.#mux.open(route);
    const over = new AbortController();
    let givenUp: { reason: unknown } | undefined;
    const giveUp = (reason: unknown): void => {
      givenUp ??= { reason };
      channel.destroy();
    };
    signal?.addEventListener("abort", () => giveUp(signal.reason), { signal: over.signal });
    upload(body, channel, over.signal).catch(giveUp);

    this.#enter();
    try {
      let outcome: Buffer | undefined;
      try {
        yield* channel.iterator({ destroyOnReturn: false });
        outcome = channel.peerLastWords;
      } catch {
        // The channel closed early. Why is found out below.
      }
      if (givenUp) throw givenUp.reason;
      if (!outcome) throw await this.#loss();
      const { failure } = parseGuestJson(outcomeSchema, outcome);
      if (failure) throw new TurnholdError(failure.code, failure.message);
    } finally {
      // With a reason, no error has to be made.
      over.abort("over");
      channel.destroy();
      this.#leave();
    }
  }

  /** A channel that may stay open while the computer is frozen. Only then does it let the process exit. */
  open(route: GuestRoute): Duplex {
    this.#streams++;
    this.#reference();
    return this.#mux.open(route).once("close", () => {
      this.#streams--;
      this.#reference();
    });
  }

  /** Ends the stream, and with it a guest that is not frozen. Calls fail with `reason` from then on. */
  close(reason?: TurnholdError): void {
    this.#mux.close(reason);
  }

  async #loss(): Promise<Error> {
    if (this.#mux.isOpen) this.close(misbehaved("broke off a reply"));
    const reason = await this.#mux.closed;
    if (reason) return reason;
    const { outOfMemory: killed, detail = "its stream closed" } = (await this.#link.postMortem?.()) ?? {};
    if (killed) return outOfMemory();
    return new TurnholdError("computer_lost", `The computer was lost (${detail}). All that was committed is safe.`);
  }

  #enter(): void {
    if (this.#calls++ > 0) return;
    this.#reference();
    // Ticks are counted, not time: a host that was itself frozen must not blame its guest.
    let missed = 0;
    const ping = (): Channel => this.#mux.open("ping" satisfies GuestRoute).end();
    this.#watchdog = setInterval(() => {
      if (this.paused) return;
      if (missed++ === 0)
        ping()
          .resume()
          .once("end", () => (missed = 0));
      if (missed <= MAX_MISSED_PINGS) return;
      this.close(new TurnholdError("computer_lost", "The computer stopped answering. All that was committed is safe."));
    }, PING_INTERVAL_MS);
  }

  #leave(): void {
    if (--this.#calls > 0) return;
    clearInterval(this.#watchdog);
    this.#reference();
  }

  #reference(): void {
    const listens = this.#streams > 0 || (this.#expectsConnections && this.#link.polls === true);
    const wanted = this.#calls > 0 || (listens && !this.#paused && this.#mux.isOpen);
    if (wanted === this.#isReferenced) return;
    this.#isReferenced = wanted;
    if (wanted) this.#link.ref?.();
    else this.#link.unref?.();
  }
}
