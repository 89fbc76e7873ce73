import type { Duplex } from "node:stream";
import type { ByteBudget, MemoryHolder, Release } from "./byte-budget.js";

/** What a stream to a computer holds while nobody reads it: a channel's window, and the buffers on the way. */
export const BACKLOG_BYTES = 1.25 * 2 ** 20;

const LOOK_MS = 100;
/** A stream that has kept up for this long, such as an idle WebSocket, gives its room back. */
const KEPT_UP_MS = 1000;
/** A download keeps its room: it seems to keep up only until the system's buffers are full. */
const LARGE_PIECE_BYTES = 16 * 1024;
const PROGRESS = ["data", "drain"];

/**
 * Counts a stream to a computer against a memory budget while its reader is behind. The computer sends a whole window
 * unasked, so such a stream cannot wait for room: it is cut off if there is none.
 */
export class Backlog implements MemoryHolder {
  /** One timer for all, since no event tells that a stream has backed up. */
  static readonly #all = new Set<Backlog>();
  static #timer: NodeJS.Timeout | undefined;

  readonly user: string;
  readonly refusable = true;
  readonly #budget: ByteBudget;
  readonly #cut: () => void;
  #stream: Duplex | undefined;
  #release: Release | undefined;
  #isAsking = false;
  #wasBehind = false;
  #neededAt = 0;
  #movedAt = 0;

  /** Sessions of no user share one user's part, since anybody may be given a preview of one. */
  constructor(budget: ByteBudget, sessionUser: string | undefined, cut: () => void) {
    this.user = sessionUser ?? "";
    this.#budget = budget;
    this.#cut = cut;
    Backlog.#all.add(this);
    Backlog.#timer ??= setInterval(Backlog.#lookAtAll, LOOK_MS).unref();
  }

  get stalledMs(): number {
    return this.#wasBehind ? performance.now() - this.#movedAt : 0;
  }

  /** Waits for room. Before a stream is opened, it lets a crowd of downloads take turns, and not be cut off. */
  async reserve(): Promise<void> {
    this.#isAsking = true;
    try {
      this.#release = await this.#budget.hold(this, BACKLOG_BYTES);
    } finally {
      this.#isAsking = false;
    }
    this.#neededAt = performance.now();
    if (!Backlog.#all.has(this)) this.#release();
  }

  /** In place of the stream before. */
  watch(stream: Duplex | undefined): void {
    for (const event of PROGRESS) {
      this.#stream?.off(event, this.#moved);
      // Unlike `on`, this does not start the flow.
      stream?.prependListener(event, this.#moved);
    }
    this.#stream = stream;
  }

  drop(): void {
    this.close();
    this.#cut();
  }

  /** Safe to repeat. */
  readonly close = (): void => {
    Backlog.#all.delete(this);
    this.watch(undefined);
    this.#budget.withdraw(this, () => new Error("The stream has ended."));
    this.#release?.();
  };

  readonly #moved = (piece?: Buffer): void => {
    this.#movedAt = performance.now();
    if (piece && piece.length >= LARGE_PIECE_BYTES) this.#neededAt = this.#movedAt;
  };

  static #lookAtAll(): void {
    for (const backlog of Backlog.#all) backlog.#look(performance.now());
    if (Backlog.#all.size > 0) return;
    clearInterval(Backlog.#timer);
    Backlog.#timer = undefined;
  }

  #look(now: number): void {
    const wasBehind = this.#wasBehind;
    this.#wasBehind = Boolean(this.#stream?.readableLength || this.#stream?.writableNeedDrain);
    if (this.#wasBehind) {
      this.#neededAt = now;
      if (!wasBehind) this.#movedAt = now;
      if (this.#release) return;
      if (wasBehind) this.drop();
      else if (!this.#isAsking) this.reserve().catch(() => {});
    } else if (now - this.#neededAt >= KEPT_UP_MS) {
      this.#release?.();
      this.#release = undefined;
    }
  }
}
