import type { SessionComputer, WarmLimits } from "./session-computer.js";

/** A warm computer's checkpoint stays indexed in this process, at about 150 bytes an entry. This is 64 MB of that. */
const MAX_ENTRIES_PER_USER = 400_000;

/** A replica's warm computers, one per session, the least recently used first. */
export class WarmPool {
  readonly #computers = new Map<
    string,
    { computer: SessionComputer; timer: NodeJS.Timeout; memoryBytes: number; share: number }
  >();
  readonly #watched = new WeakSet<SessionComputer["handle"]>();
  readonly #retire: (computer: SessionComputer) => void;

  constructor(retire: (computer: SessionComputer) => void) {
    this.#retire = retire;
  }

  add(computer: SessionComputer, memoryBytes: number, { warmSeconds, warmMemoryShare }: WarmLimits): void {
    const { sessionId, handle } = computer;
    this.#evict(sessionId);
    // Nothing here keeps the process alive. When it has nothing else left to do, its computers go first.
    if (this.#computers.size === 0) process.once("beforeExit", this.clear);
    const timer = setTimeout(() => this.#evict(sessionId), warmSeconds * 1000).unref();
    this.#computers.set(sessionId, { computer, timer, memoryBytes, share: warmMemoryShare });
    this.#trimUser(computer);
    if (this.#watched.has(handle)) return;
    this.#watched.add(handle);
    void handle.closed.then(() => this.#computers.get(sessionId)?.computer.handle === handle && this.#evict(sessionId));
  }

  peek(sessionId: string): SessionComputer | undefined {
    return this.#computers.get(sessionId)?.computer;
  }

  take(sessionId: string): SessionComputer | undefined {
    const entry = this.#computers.get(sessionId);
    clearTimeout(entry?.timer);
    this.#computers.delete(sessionId);
    if (this.#computers.size === 0) process.off("beforeExit", this.clear);
    return entry?.computer;
  }

  /**
   * Retires the least recently used: this agent's until it has at most `count`, and any on its engine while what all
   * hold there is above that computer's own share.
   */
  trim({ agentId, engine }: SessionComputer, count: number, heldBytes: number): void {
    let held = heldBytes;
    let own = [...this.#computers.values()].filter(({ computer }) => computer.agentId === agentId).length;
    for (const [sessionId, { computer, memoryBytes, share }] of this.#computers) {
      const [isOwn, onEngine] = [computer.agentId === agentId, computer.engine.id === engine.id];
      if (!(isOwn && own > count) && !(onEngine && held > engine.memoryBytes * share)) continue;
      if (isOwn) own--;
      if (onEngine) held -= memoryBytes;
      this.#evict(sessionId);
    }
  }

  readonly clear = (): void => {
    for (const sessionId of this.#computers.keys()) this.#evict(sessionId);
  };

  /** Retires a user's older computers until their files are few enough. The newest stays whatever it has. */
  #trimUser(newest: SessionComputer): void {
    if (newest.userId === undefined) return;
    let entries = 0;
    for (const { computer } of [...this.#computers.values()].reverse()) {
      if (computer.userId !== newest.userId) continue;
      entries += computer.checkpoint?.entries ?? 0;
      if (entries > MAX_ENTRIES_PER_USER && computer !== newest) this.#evict(computer.sessionId);
    }
  }

  #evict(sessionId: string): void {
    const computer = this.take(sessionId);
    if (computer) this.#retire(computer);
  }
}
