import type { ComputerPool } from "../../computers/pool.js";

/**
 * Looks after a sandboxed agent's computers. An agent builds its own.
 *
 * @example
 * await agent.coordinator.retireComputer("s1"); // the next turn of s1 takes the cold path
 */
export class Coordinator {
  readonly #computers: () => Promise<ComputerPool>;

  /** @internal */
  constructor(computers: () => Promise<ComputerPool>) {
    this.#computers = computers;
  }

  /**
   * Removes the session's warm computer, and says whether it had one. Nothing is lost: the next turn starts from the
   * checkpoint. A computer in mid-turn is left alone, and one on another engine goes with that engine's next sweep.
   */
  async retireComputer(sessionId: string): Promise<boolean> {
    return (await this.#computers()).retire(sessionId);
  }

  /**
   * Removes the computers on this agent's engine whose warm window has passed or whose process has died, and says how
   * many. This also happens by itself, at first use and every 30 seconds.
   */
  async sweepWarm(): Promise<number> {
    return (await this.#computers()).sweep();
  }
}
