import type { SessionComputer } from "./session-computer.js";

/** An agent's own settings. They decide when its computers go, and never when another agent's do. */
export interface WarmLimits {
  warmSeconds: number;
  maxWarmComputers: number;
  /** The part of the engine's memory that warm computers may hold. */
  warmMemoryShare: number;
}

/** A warm computer's checkpoint stays indexed in this process, at about 150 bytes an entry. This is 64 MB of that. */
const MAX_ENTRIES_PER_USER = 400_000;

/** A replica's warm computers, one per session, the least recently used first. */
export class WarmPool {
  readonly #seats = new Map<
    string,
    { seat: SessionComputer; timer: NodeJS.Timeout; memoryBytes: number; share: number }
  >();
  readonly #watched = new WeakSet<SessionComputer["computer"]>();
  readonly #retire: (seat: SessionComputer) => void;

  constructor(retire: (seat: SessionComputer) => void) {
    this.#retire = retire;
  }

  add(seat: SessionComputer, memoryBytes: number, { warmSeconds, warmMemoryShare }: WarmLimits): void {
    const { sessionId, computer } = seat;
    this.#evict(sessionId);
    // Nothing here keeps the process alive. When it has nothing else left to do, its computers go first.
    if (this.#seats.size === 0) process.once("beforeExit", this.clear);
    const timer = setTimeout(() => this.#evict(sessionId), warmSeconds * 1000).unref();
    this.#seats.set(sessionId, { seat, timer, memoryBytes, share: warmMemoryShare });
    this.#trimUser(seat);
    if (this.#watched.has(computer)) return;
    this.#watched.add(computer);
    void computer.closed.then(() => this.#seats.get(sessionId)?.seat.computer === computer && this.#evict(sessionId));
  }

  take(sessionId: string): SessionComputer | undefined {
    const entry = this.#seats.get(sessionId);
    clearTimeout(entry?.timer);
    this.#seats.delete(sessionId);
    if (this.#seats.size === 0) process.off("beforeExit", this.clear);
    return entry?.seat;
  }

  /**
   * Retires the least recently used: this agent's until it has at most `count`, and any on its engine while what all
   * hold there is above that computer's own share.
   */
  trim({ agentId, engine }: SessionComputer, count: number, heldBytes: number): void {
    let held = heldBytes;
    let own = [...this.#seats.values()].filter(({ seat }) => seat.agentId === agentId).length;
    for (const [sessionId, { seat, memoryBytes, share }] of this.#seats) {
      const [isOwn, onEngine] = [seat.agentId === agentId, seat.engine.id === engine.id];
      if (!(isOwn && own > count) && !(onEngine && held > engine.memoryBytes * share)) continue;
      if (isOwn) own--;
      if (onEngine) held -= memoryBytes;
      this.#evict(sessionId);
    }
  }

  readonly clear = (): void => {
    for (const sessionId of this.#seats.keys()) this.#evict(sessionId);
  };

  /** Retires a user's older computers until their files are few enough. The newest stays whatever it has. */
  #trimUser(newest: SessionComputer): void {
    if (newest.userId === undefined) return;
    let entries = 0;
    for (const { seat } of [...this.#seats.values()].reverse()) {
      if (seat.userId !== newest.userId) continue;
      entries += seat.checkpoint?.entries ?? 0;
      if (entries > MAX_ENTRIES_PER_USER && seat !== newest) this.#evict(seat.sessionId);
    }
  }

  #evict(sessionId: string): void {
    const seat = this.take(sessionId);
    if (seat) this.#retire(seat);
  }
}
