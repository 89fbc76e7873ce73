import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Ending, RootAnswers } from "../answers.js";
import { HOLD_MS, MAX_CHUNK_BYTES } from "../wire.js";

/** A guest writes a reply in several pieces. To wait this long for the rest saves a call that takes far longer. */
const GATHER_MS = 2;

/** The guest's stdin and stdout, as bytes with numbers: a call that is repeated, lost or late changes neither stream. */
export class GuestPipe {
  readonly #input: Writable;
  readonly #output: Readable;
  readonly #waiting = new Set<() => void>();
  #received = 0;
  /** Output is kept until a poll asks for what follows it. */
  #kept: Buffer[] = [];
  #keptFrom = 0;
  #keptTo = 0;
  #newestPoll = 0;
  #restingSince = 0;
  #ending: Ending | undefined;

  constructor(input: Writable, output: Readable) {
    this.#input = input.on("drain", this.#notify).on("error", () => {});
    this.#output = output.on("data", (bytes: Buffer) => {
      this.#kept.push(bytes);
      this.#keptTo += bytes.length;
      if (this.#keptTo - this.#keptFrom >= MAX_CHUNK_BYTES) output.pause();
      this.#notify();
    });
  }

  /** Whether the host is waiting for the guest. */
  get wanted(): boolean {
    return this.#newestPoll > this.#restingSince;
  }

  async send(offset: number, bytes: Buffer): Promise<RootAnswers["send"]> {
    const hasRoom = (): boolean => this.#input.writableLength < MAX_CHUNK_BYTES || this.#ending !== undefined;
    await this.#until(hasRoom);
    if (offset > this.#received) throw new Error(`the bytes from ${this.#received} to ${offset} were never sent`);
    const fresh = bytes.subarray(this.#received - offset);
    if (hasRoom() && fresh.length > 0) {
      this.#received += fresh.length;
      this.#input.write(fresh);
    }
    return { received: this.#received };
  }

  async poll(number: number, offset: number): Promise<RootAnswers["poll"]> {
    if (offset > this.#keptTo) throw new Error(`the guest has not written ${offset} bytes`);
    this.#newestPoll = Math.max(this.#newestPoll, number);
    if (offset > this.#keptFrom) {
      this.#kept = [Buffer.concat(this.#kept).subarray(offset - this.#keptFrom)];
      this.#keptFrom = offset;
      this.#output.resume();
    }
    this.#notify();
    const superseded = (): boolean => number < this.#newestPoll;
    await this.#until(() => this.#keptTo > offset || superseded() || !this.wanted || this.#ending !== undefined);
    await sleep(GATHER_MS);
    if (superseded()) return { data: "" };
    const bytes = Buffer.concat(this.#kept, Math.min(this.#keptTo - offset, MAX_CHUNK_BYTES));
    return {
      data: bytes.toString("base64"),
      ending: offset + bytes.length === this.#keptTo ? this.#ending : undefined,
    };
  }

  rest(number: number): void {
    this.#restingSince = Math.max(this.#restingSince, number);
    this.#notify();
  }

  /** Told to the host with the last of the output. */
  end(ending: Ending): void {
    this.#ending = ending;
    this.#notify();
  }

  readonly #notify = (): void => {
    for (const check of this.#waiting) check();
  };

  #until(ready: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#waiting.delete(check);
        resolve();
      };
      const check = (): unknown => ready() && finish();
      const timer = setTimeout(finish, HOLD_MS);
      this.#waiting.add(check);
      check();
    });
  }
}
