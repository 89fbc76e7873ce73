import type { WireError } from "../../wire/fields.js";
import { HttpError, RETRY_SOON } from "./responses.js";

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

/** The answer of a request whose wait was ended. `but` says what goes on, and what to do. */
export function stoppedWaiting(
  request: Request,
  but: string,
  ids?: Pick<WireError, "run_id" | "session_id">,
): HttpError {
  const detail = `The server stopped waiting, but ${but}`;
  // 499 is for the log alone: its client has left.
  return new HttpError(request.signal.aborted ? 499 : 503, { detail, error_type: "closed", ...ids }, RETRY_SOON);
}
