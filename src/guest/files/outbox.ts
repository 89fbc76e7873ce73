import { EventEmitter, once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { BlockBuilder } from "../../checkpoint/format/frame.js";
import { CHUNK, TREE } from "../../checkpoint/format/object.js";

const FRAMES_AHEAD = 4;

/** Carries a scan's objects to the consumer of a capture, and holds the scan back when the consumer is slow. */
export class Outbox {
  readonly chunks = new BlockBuilder(CHUNK, (frame) => this.#push(frame));
  readonly trees = new BlockBuilder(TREE, (frame) => this.#push(frame));
  readonly #frames: Promise<Buffer>[] = [];
  #work = 0;
  #abandoned = false;
  readonly #events = new EventEmitter();

  /** Counts a step of the scan, and says whether it should now `pause`. */
  isDue(steps: number): boolean {
    this.#work += steps;
    return this.#work >= 4096;
  }

  /** Lets the event loop turn and the consumer catch up. Throws if the consumer has left. */
  async pause(): Promise<void> {
    this.#work = 0;
    await setImmediate();
    while (this.#frames.length >= FRAMES_AHEAD && !this.#abandoned) await once(this.#events, "taken");
    if (this.#abandoned) throw new Error("The capture was abandoned.");
  }

  /** Yields the blocks that a scan makes, and returns its result. */
  async *drain<Result>(scan: Promise<Result>): AsyncGenerator<Buffer, Result> {
    let ended = false;
    const result = scan
      .then((value) => {
        this.chunks.flush();
        this.trees.flush();
        return value;
      })
      .finally(() => {
        ended = true;
        this.#events.emit("made");
      });
    const settled = result.catch(() => {});
    try {
      while (!ended || this.#frames.length > 0) {
        const frame = this.#frames.shift();
        this.#events.emit("taken");
        if (frame) yield await frame;
        else await once(this.#events, "made");
      }
      return await result;
    } finally {
      // The scan must unwind before anything else runs: it may have modes to put back.
      this.#abandoned = true;
      this.#events.emit("taken");
      await settled;
    }
  }

  #push(frame: Promise<Buffer>): void {
    frame.catch(() => {});
    this.#frames.push(frame);
    this.#work = Number.POSITIVE_INFINITY;
    this.#events.emit("made");
  }
}
