import type { Seat } from "./seat.js";

/** A replica's warm computers, one per session, the least recently used first. */
export class WarmPool {
  readonly #seats = new Map<string, { seat: Seat; timer: NodeJS.Timeout; memoryBytes: number }>();
  readonly #watched = new WeakSet<Seat["computer"]>();
  readonly #retire: (seat: Seat) => void;

  constructor(retire: (seat: Seat) => void) {
    this.#retire = retire;
  }

  add(seat: Seat, seconds: number, memoryBytes: number): void {
    const { sessionId, computer } = seat;
    this.#evict(sessionId);
    // Nothing here keeps the process alive. When it has nothing else left to do, its computers go first.
    if (this.#seats.size === 0) process.once("beforeExit", this.clear);
    const timer = setTimeout(() => this.#evict(sessionId), seconds * 1000).unref();
    this.#seats.set(sessionId, { seat, timer, memoryBytes });
    if (this.#watched.has(computer)) return;
    this.#watched.add(computer);
    void computer.closed.then(() => this.#seats.get(sessionId)?.seat.computer === computer && this.#evict(sessionId));
  }

  take(sessionId: string): Seat | undefined {
    const entry = this.#seats.get(sessionId);
    clearTimeout(entry?.timer);
    this.#seats.delete(sessionId);
    if (this.#seats.size === 0) process.off("beforeExit", this.clear);
    return entry?.seat;
  }

  /** Retires the least recently used until at most `count` are left, and `excessBytes` are freed on that engine. */
  trim(count: number, engineId: string, excessBytes: number): void {
    let excess = excessBytes;
    for (const [sessionId, { seat, memoryBytes }] of this.#seats) {
      const onEngine = seat.engine.id === engineId;
      if (this.#seats.size <= count && !(onEngine && excess > 0)) continue;
      if (onEngine) excess -= memoryBytes;
      this.#evict(sessionId);
    }
  }

  readonly clear = (): void => {
    for (const sessionId of this.#seats.keys()) this.#evict(sessionId);
  };

  #evict(sessionId: string): void {
    const seat = this.take(sessionId);
    if (seat) this.#retire(seat);
  }
}
