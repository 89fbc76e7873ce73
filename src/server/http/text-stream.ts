import { type Answering, streamedBody } from "./responses.js";
import { stoppedWaiting, type Waits } from "./waits.js";

const HEADERS = {
  "content-type": "text/plain; charset=utf-8",
  // The text is an agent's, and a browser must never take it for a page.
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
  "x-accel-buffering": "no",
};

/**
 * Plain text that may have no end, and whose first piece may never come. `open` chooses the status by resolving. Its
 * signal aborts when the answer is over: the client has left, or the server is closing.
 */
export async function textStream(
  { waits }: { waits: Waits },
  call: Answering,
  open: (signal: AbortSignal) => Promise<AsyncIterable<string> | Iterable<string>>,
): Promise<Response> {
  const wait = waits.begin(call.request);
  const texts = await open(wait.signal).catch((error: unknown) => {
    if (wait.signal.aborted) throw stoppedWaiting(call.request, "nothing is lost. Ask again.");
    wait.abort();
    throw error;
  });
  async function* bytes(): AsyncGenerator<Uint8Array> {
    try {
      for await (const text of texts) yield Buffer.from(text);
    } catch (error) {
      if (!wait.signal.aborted) throw error;
    } finally {
      wait.abort();
    }
  }
  const pieces = bytes();
  // A generator that has not begun, or waits for its source, does not hear that it has been ended.
  const end = (): Promise<IteratorResult<Uint8Array>> => {
    wait.abort();
    return pieces.return(undefined);
  };
  const source = { [Symbol.asyncIterator]: () => ({ next: () => pieces.next(), return: end }) };
  return new Response(await streamedBody(call, source, { value: new Uint8Array() }), { headers: HEADERS });
}
