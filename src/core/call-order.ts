/** Carries out each session's calls one at a time, in the order in which they were made. */
export class CallOrder {
  readonly #last = new Map<string, Promise<unknown>>();

  /** The sessions that have a call under way. */
  get busy(): string[] {
    return [...this.#last.keys()];
  }

  keep<Result>(sessionId: string, call: () => Promise<Result>): Promise<Result> {
    const done = (this.#last.get(sessionId) ?? Promise.resolve()).then(call, call);
    const forget = (): boolean => this.#last.get(sessionId) === done && this.#last.delete(sessionId);
    this.#last.set(sessionId, done);
    done.then(forget, forget);
    return done;
  }
}
