/** Tells a person's use of one connection to a service from what a page sends by itself. */

const SMALL_BYTES = 96;
const SILENCE_MS = 4000;
const REPEATED_BYTES = 1024;
const UPGRADED = "HTTP/1.1 101";

type Way = "in" | "out";

/** `use` shows that somebody is there. `activity` does not: a page left open can go on with it for ever. */
export type TrafficKind = "use" | "activity" | "heartbeat";

export class ConnectionTraffic {
  /** When the request was sent that has no answer yet. */
  askedAt: number | undefined;
  readonly #last: Record<Way, { at: number; bytes: number }>;
  #isSocket = false;

  constructor(now: number) {
    this.#last = { in: { at: now, bytes: 0 }, out: { at: now, bytes: 0 } };
  }

  /** A heartbeat is a few bytes after a silence or, on a WebSocket, a short message as long as the one before. */
  note(way: Way, bytes: Buffer, now: number): TrafficKind {
    const last = this.#last[way];
    this.#last[way] = { at: now, bytes: bytes.length };
    const isRequest = way === "in" && !this.#isSocket;
    this.askedAt = isRequest ? now : undefined;
    if (isRequest) return "use";
    this.#isSocket ||= bytes.toString("latin1", 0, UPGRADED.length) === UPGRADED;
    const isLone = bytes.length <= SMALL_BYTES && now - last.at >= SILENCE_MS;
    const isRepeat = this.#isSocket && bytes.length <= REPEATED_BYTES && bytes.length === last.bytes;
    return isLone || isRepeat ? "heartbeat" : "activity";
  }
}
