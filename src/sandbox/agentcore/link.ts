import { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { abortable } from "../../core/abort.js";
import { messageOf } from "../../core/errors.js";
import { misbehaved } from "../../guest/protocol/mux/frames.js";
import type { ComputerControl, GuestLink } from "../provider.js";
import type { Ending } from "./answers.js";
import { ClaimLost, type MicroVmClaim } from "./claim.js";
import { REDEPLOY } from "./failures.js";
import { type Lifecycle, MAX_CHUNK_BYTES } from "./wire.js";

/** The steps of a turn follow each other closely. To rest between them would only cost calls. */
const LINGER_MS = 250;

/** A resting computer is given up this long before the service would end it, so that no turn starts on a dying one. */
const marginMs = (seconds: number): number => Math.min(30, seconds / 4) * 1000;

/** The guest's stream, as sends and long polls. While nothing waits for the guest it makes no call at all. */
export class SessionLink implements GuestLink, ComputerControl {
  readonly stream: Duplex;
  readonly control: ComputerControl = this;
  readonly polls = true;
  readonly #claim: MicroVmClaim;
  readonly #lifecycle: Lifecycle;
  readonly #startedAt = Date.now();
  readonly #closed = new AbortController();
  #unsent: Buffer[] = [];
  #unsentBytes = 0;
  #sent = 0;
  #sending = false;
  #blockedWrite: (() => void) | undefined;
  #read = 0;
  #polls = 0;
  #polling = false;
  #wanted = false;
  #hungry = true;
  #freezes = 0;
  #timer: NodeJS.Timeout | undefined;
  #ending: Ending | undefined;
  #guestEnded = false;

  constructor(claim: MicroVmClaim, lifecycle: Lifecycle) {
    this.#claim = claim;
    this.#lifecycle = lifecycle;
    this.stream = new Duplex({
      allowHalfOpen: false,
      read: () => {
        this.#hungry = true;
        this.#startPolling();
      },
      write: (chunk: Buffer, _encoding, done) => this.#write(chunk, done),
      destroy: (_error, done) => {
        this.#hangUp();
        // A guest that ended leaves a stopped computer, for its owner to find. A failure here is met again in destroy().
        if (!this.#guestEnded) this.#claim.end().catch(() => {});
        done(null);
      },
    });
    this.ref();
  }

  /** Past half its lifetime, what is left may be too little for a turn. */
  get aging(): boolean {
    return this.#leftMs() < this.#lifecycle.maxSeconds * 500;
  }

  ref(): void {
    clearTimeout(this.#timer);
    this.#wanted = true;
    this.#startPolling();
  }

  unref(): void {
    clearTimeout(this.#timer);
    if (!this.#closed.signal.aborted) this.#timer = setTimeout(() => this.#rest(), LINGER_MS);
  }

  async postMortem(): Promise<Ending> {
    return this.#ending ?? { outOfMemory: false, detail: "its stream was closed" };
  }

  pause(signal?: AbortSignal): Promise<boolean> {
    return this.#freeze(true, signal);
  }

  async resume(signal?: AbortSignal): Promise<void> {
    await this.#freeze(false, signal);
  }

  destroy(signal?: AbortSignal): Promise<void> {
    this.stream.destroy();
    return this.#claim.end(signal);
  }

  async #freeze(frozen: boolean, signal?: AbortSignal): Promise<boolean> {
    const closed = this.#closed.signal;
    try {
      const answer = this.#claim.call({ op: "freeze", number: ++this.#freezes, frozen }, closed);
      return (await (signal ? abortable(answer, signal) : answer)).frozen;
    } catch (error) {
      if (error instanceof ClaimLost) this.#lose(error);
      throw closed.aborted ? new ClaimLost((await this.postMortem()).detail) : error;
    }
  }

  #write(chunk: Buffer, done: () => void): void {
    this.#unsent.push(chunk);
    this.#unsentBytes += chunk.length;
    // Done at once while there is room: the mux offers a channel's next frame only then, and a call should carry many.
    if (this.#unsentBytes < MAX_CHUNK_BYTES) done();
    else this.#blockedWrite = done;
    if (!this.#sending) this.#send().catch(this.#lose);
  }

  async #send(): Promise<void> {
    this.#sending = true;
    for (await setImmediate(); this.#unsentBytes > 0; await setImmediate()) {
      const bytes = Buffer.concat(this.#unsent, Math.min(this.#unsentBytes, MAX_CHUNK_BYTES));
      const call = { op: "send", offset: this.#sent, data: bytes.toString("base64") } as const;
      const taken = (await this.#claim.call(call, this.#closed.signal)).received - this.#sent;
      if (taken < 0 || taken > bytes.length) throw misbehaved("miscounted its stream");
      this.#sent += taken;
      this.#unsentBytes -= taken;
      this.#unsent = [Buffer.concat(this.#unsent).subarray(taken)];
      if (this.#unsentBytes >= MAX_CHUNK_BYTES) continue;
      const unblock = this.#blockedWrite;
      this.#blockedWrite = undefined;
      unblock?.();
    }
    this.#sending = false;
  }

  #startPolling(): void {
    if (!this.#polling) this.#poll().catch(this.#lose);
  }

  async #poll(): Promise<void> {
    this.#polling = true;
    while (this.#wanted && this.#hungry) {
      const call = { op: "poll", number: ++this.#polls, offset: this.#read } as const;
      const { data, ending } = await this.#claim.call(call, this.#closed.signal);
      const bytes = Buffer.from(data, "base64");
      this.#read += bytes.length;
      if (bytes.length > 0) this.#hungry = this.stream.push(bytes);
      if (!ending) continue;
      this.#ending ??= ending;
      this.#guestEnded = true;
      this.#hangUp();
      // Once its last bytes are read. Writes that are still waiting would keep the stream from closing by itself.
      this.stream.once("end", () => this.stream.destroy()).push(null);
      return;
    }
    this.#polling = false;
  }

  #rest(): void {
    this.#wanted = false;
    this.#claim.call({ op: "rest", number: this.#polls }, this.#closed.signal).catch(this.#lose);
    const { idleSeconds, maxSeconds } = this.#lifecycle;
    const restMs = Math.min(idleSeconds * 1000 - marginMs(idleSeconds), this.#leftMs() - marginMs(maxSeconds));
    const idle = `it was idle for nearly the runtime's timeout of ${idleSeconds} s; see: ${REDEPLOY} --idle-timeout`;
    this.#timer = setTimeout(() => this.#lose(new ClaimLost(idle)), Math.max(0, restMs)).unref();
  }

  #leftMs(): number {
    return this.#startedAt + this.#lifecycle.maxSeconds * 1000 - Date.now();
  }

  readonly #lose = (error: unknown): void => {
    if (this.#closed.signal.aborted) return;
    const { maxSeconds } = this.#lifecycle;
    const tooOld = `it reached the runtime's maximum lifetime of ${maxSeconds} s; see: ${REDEPLOY} --max-lifetime`;
    const cause = error instanceof ClaimLost ? error.detail : messageOf(error);
    this.#ending ??= { outOfMemory: false, detail: this.#leftMs() <= 1.5 * marginMs(maxSeconds) ? tooOld : cause };
    this.stream.destroy();
  };

  #hangUp(): void {
    clearTimeout(this.#timer);
    this.#closed.abort();
  }
}
