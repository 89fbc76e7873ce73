import { TurnholdError } from "../../../core/errors.js";
import type { RunEvent } from "../../../core/run.js";
import type { RunIdentity } from "../../../queue/event-log.js";
import type { ChatChunk } from "../../../wire/ui-message.js";
import { eventStream } from "../../http/event-stream.js";
import { UNEXPECTED } from "../../http/responses.js";
import { type Arrival, withoutBody } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { ChunkWriter } from "./chunks.js";

/** Where a response takes up its run: at the start, after an index, or with the answer to this call. */
export type StreamStart = { after?: number | undefined } | { answerTo: string };

/** One event's chunks go out together, and only the last has its index: a client resumes at whole events. */
function encode(chunks: ChatChunk[], index?: number): string {
  const id = index === undefined ? "" : `\nid: ${index}`;
  return `${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}`).join("\n\n")}${id}\n\n`;
}

const DONE = "data: [DONE]\n\n";

async function* frames(run: RunIdentity, entry: StreamStart, events: AsyncIterable<RunEvent>): AsyncGenerator<string> {
  const writer = new ChunkWriter(run.runId);
  let after = "answerTo" in entry ? Number.POSITIVE_INFINITY : (entry.after ?? -1);
  if (!("answerTo" in entry) && entry.after === undefined)
    yield encode([writer.start("PENDING"), { type: "start-step" }], -1);
  let last: RunEvent | undefined;
  for await (const event of events) {
    last = event;
    const chunks = writer.write(event);
    if ("answerTo" in entry && event.type === "RunContinued" && event.index <= after) {
      if (event.approvals.some(({ callId }) => callId === entry.answerTo)) {
        after = event.index - 1;
        chunks.unshift(writer.start("RUNNING"));
      }
    }
    if (event.index > after && chunks.length > 0) yield encode(chunks, event.index);
  }
  if (last?.type === "RunPaused") yield encode([{ type: "finish", finishReason: "tool-calls" }], last.index);
  yield DONE;
}

/** A run's event log as a UI message stream. */
export async function chatStream(
  context: RouteContext,
  call: Arrival,
  { runId, sessionId, componentType, componentId }: RunIdentity,
  entry: StreamStart,
): Promise<Response> {
  // Neither the request's body nor the whole run, which would be kept for as long as the stream is open.
  const { request, memory } = withoutBody(call);
  const run = { runId, sessionId, componentType, componentId };
  const { service, settings, waits, onError } = context;
  const queue = await service.queue();
  return eventStream({
    begin: () => waits.begin(request),
    async *frames(signal) {
      try {
        yield* frames(run, entry, queue.follow(run, { signal, hold: memory.hold }));
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof TurnholdError)) onError(error);
        yield encode([{ type: "error", errorText: error instanceof TurnholdError ? error.message : UNEXPECTED }]) +
          DONE;
      }
    },
    keepAliveSeconds: settings.keepAliveSeconds,
    headers: {
      "x-vercel-ai-ui-message-stream": "v1",
      "x-run-id": run.runId,
      "x-session-id": encodeURIComponent(run.sessionId),
    },
  });
}
