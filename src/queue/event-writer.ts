import type { EventBody } from "../core/run.js";
import { type EncodedEvent, encodeEvent } from "./event-log.js";

/** Beyond this much unwritten text, the agent is made to wait for the database. */
const HIGH_WATER_CHARACTERS = 1 << 20;

const UNKNOWN = -1;

/** Stores a batch, whose first event gets this index. Resolves false if it was dropped. Never rejects. */
type StoreBatch = (firstIndex: number, events: EncodedEvent[]) => Promise<boolean>;

/** Writes an attempt's events in order, without making the turn wait. What arrives during a write goes in the next. */
export class EventWriter {
  readonly #store: StoreBatch;
  #nextIndex: number;
  #waiting: EncodedEvent[] = [];
  #waitingCharacters = 0;
  #storing = 0;
  #writing: Promise<void> | undefined;

  constructor(firstIndex: number, store: StoreBatch) {
    this.#nextIndex = firstIndex;
    this.#store = store;
  }

  /** The index that the next event will have. Not to be asked during {@link aside}. */
  get count(): number {
    return this.#nextIndex + this.#storing + this.#waiting.length;
  }

  async write(event: EventBody, mark?: string): Promise<void> {
    const encoded = encodeEvent(event);
    if (this.#nextIndex === UNKNOWN) return;
    this.#waiting.push({ body: encoded, mark });
    this.#waitingCharacters += encoded.length;
    this.#writing ??= this.#writeAll();
    if (this.#waitingCharacters > HIGH_WATER_CHARACTERS) await this.#writing;
  }

  async drain(): Promise<void> {
    await this.#writing;
  }

  /** Holds events back while `work` has others add to the log. It resolves with the index of the next event. */
  async aside(work: () => Promise<number>): Promise<void> {
    while (this.#writing) await this.#writing;
    const working = work();
    const resume = (nextIndex: number): void => {
      this.#nextIndex = nextIndex;
    };
    // After a failure the next index is unknown, and the attempt is over.
    this.#writing = working.then(resume, () => resume(UNKNOWN)).then(() => this.#writeAll());
    await working;
  }

  async #writeAll(): Promise<void> {
    while (this.#waiting.length > 0) {
      const batch = this.#waiting;
      this.#waiting = [];
      this.#waitingCharacters = 0;
      this.#storing = batch.length;
      if (this.#nextIndex !== UNKNOWN && (await this.#store(this.#nextIndex, batch))) this.#nextIndex += batch.length;
      this.#storing = 0;
    }
    this.#writing = undefined;
  }
}
