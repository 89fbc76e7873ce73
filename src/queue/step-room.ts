import type { Attempt } from "./attempt.js";

/** A parallel step joins what its branches hand on, so in a loop a result can double with every round. */
const MAX_CHARACTERS = 32 * 2 ** 20;
const UNCOUNTED_CHARACTERS = 2 ** 20;
/** Each result is held as itself and as JSON. The most that one run may have then fits a user's default share. */
const MEMORY_PER_CHARACTER = 2;

/** The room that an attempt at a workflow has for its steps' results, all of which it keeps in memory. */
export class StepRoom {
  readonly #attempt: Attempt;
  readonly #left = new AbortController();
  readonly #held: (() => void)[] = [];
  #storedBefore: Promise<number> | undefined;
  #storedSince = 0;
  #counted = UNCOUNTED_CHARACTERS;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  /** Waits for room for one more result. Resolves with the reason if the run may have no more. */
  async take(characters: number): Promise<string | undefined> {
    const { journal, signal, memory } = this.#attempt;
    this.#storedBefore ??= journal.size();
    this.#storedSince += characters;
    const total = this.#storedSince + (await this.#storedBefore);
    if (total > MAX_CHARACTERS) return "the run's results are over 32 MiB in all. Have its steps hand on less.";
    const more = total - this.#counted;
    if (more <= 0) return undefined;
    this.#counted = total;
    this.#held.push(await memory.keep(more * MEMORY_PER_CHARACTER, AbortSignal.any([signal, this.#left.signal])));
    if (this.#left.signal.aborted) this.release();
    return undefined;
  }

  release(): void {
    this.#left.abort(null);
    for (const release of this.#held.splice(0)) release();
  }
}
