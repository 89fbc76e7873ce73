import { once } from "node:events";
import type { OutgoingHttpHeaders, ServerResponse } from "node:http";

const MAX_HOLD_MS = 10_000;
const MAX_OPENING_BYTES = 2 ** 20;

/** The harness's side of an answer. It sees nothing until `release`, so until then the request can be tried again. */
export class HeldReply {
  readonly #reply: ServerResponse;
  readonly #status: number;
  readonly #headers: OutgoingHttpHeaders;
  #held: Buffer[] | undefined = [];
  #heldBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(reply: ServerResponse, status: number, headers: OutgoingHttpHeaders) {
    this.#reply = reply;
    this.#status = status;
    this.#headers = headers;
  }

  get isHeld(): boolean {
    return this.#held !== undefined;
  }

  /** For a stream, whose opening events are held only while they are few and recent. */
  releaseSoon(): void {
    this.#timer = setTimeout(() => this.release(), MAX_HOLD_MS);
  }

  /** False if the caller has to await {@link drained}. */
  write(chunk: Buffer): boolean {
    if (!this.#held) return this.#reply.write(chunk);
    this.#held.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#timer && this.#heldBytes > MAX_OPENING_BYTES) this.release();
    return true;
  }

  async drained(signal: AbortSignal): Promise<void> {
    await once(this.#reply, "drain", { signal });
  }

  release(change?: (held: Buffer) => Buffer): void {
    if (!this.#held) return;
    const held = Buffer.concat(this.#held);
    this.#held = undefined;
    this.stopTimer();
    this.#reply.writeHead(this.#status, this.#headers);
    if (held.length > 0) this.#reply.write(change ? change(held) : held);
    else this.#reply.flushHeaders();
  }

  stopTimer(): void {
    clearTimeout(this.#timer);
  }
}
