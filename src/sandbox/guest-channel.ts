import { once } from "node:events";
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { outOfMemory, TurnholdError } from "../protocol/errors.js";
import { outcomeSchema } from "../protocol/guest-messages.js";
import {
  GUEST_PROTOCOL_VERSION,
  HTTP2_OPTIONS,
  OUTCOME_TRAILER,
  SESSION_WINDOW_BYTES,
  VERSION_HEADER,
} from "../protocol/guest-transport.js";
import { misbehaved, parseGuestJson } from "./json-lines.js";
import type { GuestLink } from "./provider.js";

/** The agent can stop its guest. One that leaves a minute of pings unanswered during a call is given up. */
const PING_INTERVAL_MS = 5_000;
const MAX_MISSED_PINGS = 12;

/** How long a call that broke off waits to learn whether the whole computer went. */
const LOSS_GRACE_MS = 1_000;

type Body = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

async function upload(body: Body, stream: ClientHttp2Stream, signal: AbortSignal): Promise<void> {
  for await (const chunk of body) {
    // A stream that broke is reported by its reader. Only the body's own failure is thrown from here.
    if (signal.aborted || stream.destroyed) return;
    if (!stream.write(chunk)) await once(stream, "drain", { signal }).catch(() => {});
  }
  stream.end();
}

/** The host's end of the guest stream. It keeps the process alive only while a call is waiting. */
export class GuestChannel {
  /** Resolves when the guest can no longer be reached, for whatever reason. */
  readonly closed: Promise<void>;
  /** While set, silence is expected. */
  paused = false;
  readonly #link: GuestLink;
  readonly #session: ClientHttp2Session;
  #verdict: TurnholdError | undefined;
  #calls = 0;
  #watchdog: NodeJS.Timeout | undefined;

  constructor(link: GuestLink) {
    this.#link = link;
    this.#session = connect("http://guest", { ...HTTP2_OPTIONS, createConnection: () => link.stream });
    this.#session.once(
      "connect",
      () => this.#session.destroyed || this.#session.setLocalWindowSize(SESSION_WINDOW_BYTES),
    );
    this.#session.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code?.startsWith("ERR_HTTP2_")) this.#verdict ??= misbehaved(`broke its protocol (${error.message})`);
    });
    this.closed = new Promise((resolve) => {
      this.#session.once("close", resolve);
      link.stream.once("end", resolve).once("close", resolve).on("error", resolve);
    }).then(() => this.close());
    link.unref();
  }

  /** Makes a call and yields its reply. Throws what the guest, the body or the signal failed with. */
  async *call(path: string, body: Body, signal?: AbortSignal): AsyncGenerator<Buffer> {
    signal?.throwIfAborted();
    if (this.#session.destroyed || this.#session.closed) throw await this.#loss();
    const stream = this.open(path);
    const over = new AbortController();
    let given: { reason: unknown } | undefined;
    const giveUp = (reason: unknown): void => {
      given ??= { reason };
      stream.destroy();
    };
    let trailer: unknown;
    stream.once("trailers", (trailers) => {
      trailer = trailers[OUTCOME_TRAILER];
    });
    stream.once("response", (headers) => {
      if (headers[VERSION_HEADER] === GUEST_PROTOCOL_VERSION) return;
      const message = "The image holds another version of turnhold's guest. Rebuild it with: turnhold image build";
      giveUp(new TurnholdError("guest_incompatible", message));
    });
    signal?.addEventListener("abort", () => giveUp(signal.reason), { signal: over.signal });
    upload(body, stream, over.signal).catch(giveUp);

    this.#enter();
    try {
      try {
        yield* stream.iterator({ destroyOnReturn: false });
      } catch {
        trailer = undefined;
      }
      if (given) throw given.reason;
      if (typeof trailer !== "string") throw await this.#loss();
      const { failure } = parseGuestJson(outcomeSchema, Buffer.from(trailer, "base64"));
      if (failure) throw new TurnholdError(failure.code, failure.message);
    } finally {
      over.abort();
      stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy();
      this.#leave();
    }
  }

  /** A bare stream to a route. It does not keep the process alive. */
  open(path: string): ClientHttp2Stream & Duplex {
    return this.#session.request({ ":method": "POST", ":path": path }).on("error", () => {});
  }

  /** Ends the stream, and with it a guest that is not frozen. Calls fail with `reason` from then on. */
  close(reason?: TurnholdError): void {
    this.#verdict ??= reason;
    this.#session.destroy();
    this.#link.stream.destroy();
  }

  async #loss(): Promise<TurnholdError> {
    const waiting = new AbortController();
    const grace = sleep(LOSS_GRACE_MS, false, { signal: waiting.signal });
    const gone = await Promise.race([this.closed.then(() => true), grace]).finally(() => waiting.abort());
    if (!gone) this.close(misbehaved("broke off a reply"));
    if (this.#verdict) return this.#verdict;
    const { outOfMemory: killed, detail } = await this.#link.postMortem();
    if (killed) return outOfMemory();
    return new TurnholdError("computer_lost", `The computer was lost (${detail}). All that was committed is safe.`);
  }

  #enter(): void {
    if (this.#calls++ > 0) return;
    this.#link.ref();
    // Ticks are counted, not time: a host that was itself frozen must not blame its guest.
    let missed = 0;
    this.#watchdog = setInterval(() => {
      if (this.paused || this.#session.destroyed) return;
      if (missed++ === 0) this.#session.ping(() => (missed = 0));
      if (missed <= MAX_MISSED_PINGS) return;
      this.close(new TurnholdError("computer_lost", "The computer stopped answering. All that was committed is safe."));
    }, PING_INTERVAL_MS);
  }

  #leave(): void {
    if (--this.#calls > 0) return;
    clearInterval(this.#watchdog);
    this.#link.unref();
  }
}
