/** Runs that are started without waiting would otherwise race for connections, and reach their session in any order. */
export class CallOrder {
  readonly #last = new Map<string, Promise<unknown>>();

  keep<Result>(sessionId: string, submit: () => Promise<Result>): Promise<Result> {
    const submitted = (this.#last.get(sessionId) ?? Promise.resolve()).then(submit, submit);
    const forget = (): boolean => this.#last.get(sessionId) === submitted && this.#last.delete(sessionId);
    this.#last.set(sessionId, submitted);
    submitted.then(forget, forget);
    return submitted;
  }
}
