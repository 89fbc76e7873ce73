import type { EnvironmentFrame } from "../../wire/environments.js";
import type { WireFrame } from "../../wire/event-schemas.js";
import type { Waits } from "./waits.js";

type SentFrame = WireFrame | EnvironmentFrame | string;

const encoder = new TextEncoder();

function encodeFrame(frame: SentFrame): Uint8Array {
  if (typeof frame === "string") return encoder.encode(frame);
  // JSON allows these three in a string, but Python's line reader breaks lines at them.
  const data = JSON.stringify(frame).replace(
    /[\u0085\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const id = "event_index" in frame ? `id: ${frame.event_index}\n` : "";
  return encoder.encode(`event: ${frame.event}\ndata: ${data}\n${id}\n`);
}

/**
 * Server-sent events. A frame is made only when the client is ready for it, so nothing piles up behind a slow one. One
 * that is a string is sent as it is.
 */
export function eventStream(
  { waits, settings }: { waits: Waits; settings: { keepAliveSeconds: number } },
  request: Request,
  frames: (signal: AbortSignal) => AsyncGenerator<SentFrame>,
  headers?: Record<string, string>,
): Response {
  let open: { wait: AbortController; source: AsyncGenerator<SentFrame> } | undefined;
  let cancelled = false;

  /** Called on the first read, so that a response that is never read holds nothing. */
  function start(stream: ReadableStreamDefaultController<Uint8Array>): NonNullable<typeof open> {
    const wait = waits.begin(request);
    const source = frames(wait.signal);
    const finish = (): void => {
      source.return(undefined).catch(() => {});
      if (!cancelled) stream.close();
    };
    if (wait.signal.aborted) finish();
    else wait.signal.addEventListener("abort", finish);
    return { wait, source };
  }

  const body = new ReadableStream<Uint8Array>(
    {
      async pull(stream) {
        open ??= start(stream);
        const { wait, source } = open;
        const keepAlive = setInterval(() => {
          // Below zero, the last comment is still unread.
          if (!wait.signal.aborted && stream.desiredSize === 0) stream.enqueue(encoder.encode(": keepalive\n\n"));
        }, settings.keepAliveSeconds * 1000);
        try {
          const next = await source.next();
          if (next.done) wait.abort();
          else if (!wait.signal.aborted) stream.enqueue(encodeFrame(next.value));
        } catch (error) {
          if (wait.signal.aborted) return;
          cancelled = true;
          wait.abort();
          throw error;
        } finally {
          clearInterval(keepAlive);
        }
      },
      cancel() {
        cancelled = true;
        open?.wait.abort();
      },
    },
    { highWaterMark: 0 },
  );
  return new Response(body, {
    // The second keeps nginx from holding frames back.
    headers: { "content-type": "text/event-stream; charset=utf-8", "x-accel-buffering": "no", ...headers },
  });
}
