/** The requests that are waiting on a run, so that each can be ended when its client leaves or the server closes. */
export class Waits {
  readonly #closing: AbortSignal;
  readonly #open = new Set<() => void>();

  constructor(closing: AbortSignal) {
    this.#closing = closing;
    // One listener for all: on Node 20, AbortSignal.any would keep every request's signal alive with this one.
    closing.addEventListener("abort", () => {
      for (const end of this.#open) end();
    });
  }

  /** Abort the controller when the wait is over, which frees all that it holds. */
  begin(request: Request): AbortController {
    const wait = new AbortController();
    const end = (): void => wait.abort();
    this.#open.add(end);
    request.signal.addEventListener("abort", end);
    wait.signal.addEventListener("abort", () => {
      this.#open.delete(end);
      request.signal.removeEventListener("abort", end);
    });
    if (this.#closing.aborted || request.signal.aborted) end();
    return wait;
  }
}
