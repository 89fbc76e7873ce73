import type { SteerInput, TurnHost, TurnRequest } from "./turn.js";

/** Passes the user's messages from the host to a running turn, in their order and each once. */
export class TurnSteers {
  readonly #host: TurnHost | undefined;
  readonly #give: (steers: SteerInput[]) => Promise<void>;
  #count: number;
  #giving = Promise.resolve();
  #isOver = false;

  constructor(host: TurnHost | undefined, { steers = [] }: TurnRequest, give: (steers: SteerInput[]) => Promise<void>) {
    this.#host = host;
    this.#count = steers.length;
    this.#give = give;
  }

  /** Until `end`. */
  async listen(): Promise<void> {
    try {
      while (this.#host?.steers && !this.#isOver) await this.#ask(this.#count, false);
    } catch (error) {
      if (!this.#isOver) throw error;
    }
  }

  /** Repeats `answer` until no message has come since it began, or it says that the turn cannot go on. */
  async seeThrough(answer: () => Promise<boolean>): Promise<void> {
    for (let had = -1; had < this.#count; ) {
      had = this.#count;
      await this.#giving;
      if (!(await answer())) break;
      await this.#ask(had, true);
    }
    this.end();
  }

  end(): void {
    this.#isOver = true;
  }

  async #ask(after: number, closing: boolean): Promise<void> {
    const steers = (await this.#host?.steers?.({ after, closing })) ?? [];
    // Two questions can be open at once, and get the same messages.
    const fresh = this.#isOver ? [] : steers.slice(this.#count - after);
    this.#count += fresh.length;
    if (fresh.length > 0) this.#giving = this.#giving.then(() => this.#give(fresh));
    await this.#giving;
  }
}
