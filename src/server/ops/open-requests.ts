import { EventEmitter, once } from "node:events";

/** Counts the requests that are not fully answered, whatever carries them, so that a drain can wait for them. */
export class OpenRequests {
  readonly #changes = new EventEmitter();
  readonly #open = new Set<Request>();

  async track(request: Request, answer: () => Response | Promise<Response>): Promise<Response> {
    this.#open.add(request);
    const done = (): void => {
      if (this.#open.delete(request) && this.#open.size === 0) this.#changes.emit("idle");
    };
    let streaming = false;
    try {
      const response = await answer();
      if (!response.headers.get("content-type")?.startsWith("text/event-stream") || !response.body) return response;
      // A host may drop the answer to a client that has gone, and never read or cancel it.
      streaming = !request.signal.aborted;
      request.signal.addEventListener("abort", done, { once: true });
      return new Response(watched(response.body, done), response);
    } finally {
      if (!streaming) done();
    }
  }

  /** Resolves true when none is open, or false after `ms`. */
  async settled(ms: number): Promise<boolean> {
    if (this.#open.size === 0) return true;
    // Not AbortSignal.timeout, whose timer would let the process exit in the middle of a drain.
    const timer = setTimeout(() => this.#changes.emit("idle"), ms);
    await once(this.#changes, "idle");
    clearTimeout(timer);
    return this.#open.size === 0;
  }
}

/** The same bytes, read no sooner than they are asked for. */
function watched(body: ReadableStream<Uint8Array>, onEnd: () => void): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  reader.closed.then(onEnd, onEnd);
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await reader.read();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: (reason) => reader.cancel(reason),
    },
    { highWaterMark: 0 },
  );
}
