import { onBehalfOf } from "../../db/connection/requester.js";
import type { Allowance } from "./allowance.js";
import { PIECE_BYTES, WholeResponse } from "./responses.js";

/** The same answer, which keeps its allowance until it has been read, and says when its client is slow to read. */
export async function sentWithin(allowance: Allowance, request: Request, response: Response): Promise<Response> {
  const size = response instanceof WholeResponse ? response.size : undefined;
  if (!response.body || request.method === "HEAD" || request.signal.aborted || (size ?? Infinity) <= PIECE_BYTES) {
    allowance.close();
    return response;
  }
  if (size !== undefined) {
    // A request that may have changed something is not refused afterwards.
    if (request.method === "GET" && !allowance.holdsAny) await allowance.hold(size);
    allowance.keepOnly(size);
  }
  allowance.refusable = false;
  request.signal.addEventListener("abort", allowance.close);
  const reader = response.body.getReader();
  const cancel = (reason: unknown): Promise<void> => {
    allowance.close();
    return reader.cancel(reason);
  };
  const awaitClient = (stream: ReadableStreamDefaultController): void =>
    allowance.awaitClient(() => {
      const reason = new Error("An answer was broken off, since its client had stopped reading it.");
      stream.error(reason);
      cancel(reason).catch(() => {});
    });
  const body = new ReadableStream<Uint8Array>(
    {
      start: awaitClient,
      async pull(stream) {
        allowance.clientMoved();
        const { done, value } = await onBehalfOf(allowance.user, () => reader.read()).catch((error: unknown) => {
          allowance.close();
          throw error;
        });
        if (done) {
          allowance.close();
          return stream.close();
        }
        awaitClient(stream);
        stream.enqueue(value);
      },
      cancel,
    },
    { highWaterMark: 0 },
  );
  return new Response(body, response);
}
