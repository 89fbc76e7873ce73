import { TurnholdError } from "../../../core/errors.js";
import { isTerminal, type RunEvent } from "../../../core/run.js";
import type { Sql } from "../../../db/sql.js";
import type { RunIdentity } from "../../../queue/event-log.js";
import { readRunOutline } from "../../../queue/records.js";
import type { ChatChunk } from "../../../wire/ui-message.js";
import { eventStream } from "../../http/event-stream.js";
import { type AdmittedCall, withoutBody } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { errorFrame } from "../runs/frames.js";
import { runHeaders } from "../runs/stream.js";
import { ChunkWriter } from "./chunks.js";

/** Where a response takes up its run: at the start, after an index, or with the answer to this call. */
export type StreamStart = { after?: number | undefined } | { answerTo: string };

/** One event's chunks go out together, and only the last has its index: a client resumes at whole events. */
function encode(chunks: ChatChunk[], index?: number): string {
  const id = index === undefined ? "" : `\nid: ${index}`;
  return `${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}`).join("\n\n")}${id}\n\n`;
}

const DONE = "data: [DONE]\n\n";

/** Only a run that ends unfinished can leave a steering message unread. */
async function followUpChunks(sql: Sql, event: RunEvent): Promise<ChatChunk[]> {
  if (!isTerminal(event) || (event.type === "RunCompleted" && !event.stopReason)) return [];
  const run = await readRunOutline(sql, event.runId);
  if (!run?.followedBy) return [];
  const messageMetadata = { run_id: run.runId, status: run.status, followed_by: run.followedBy };
  return [{ type: "message-metadata", messageMetadata }];
}

async function* frames(
  sql: Sql,
  run: RunIdentity,
  entry: StreamStart,
  events: AsyncIterable<RunEvent>,
): AsyncGenerator<string> {
  const writer = new ChunkWriter(run.runId);
  let after = "answerTo" in entry ? Number.POSITIVE_INFINITY : (entry.after ?? -1);
  if (!("answerTo" in entry) && entry.after === undefined)
    yield encode([writer.start("PENDING"), { type: "start-step" }], -1);
  let last: RunEvent | undefined;
  for await (const event of events) {
    last = event;
    const chunks = [...(await followUpChunks(sql, event)), ...writer.write(event)];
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
  call: AdmittedCall,
  { runId, sessionId, componentType, componentId }: RunIdentity,
  entry: StreamStart,
): Promise<Response> {
  // Neither the request's body nor the whole run, which would be kept for as long as the stream is open.
  const { request, memory } = withoutBody(call);
  const run = { runId, sessionId, componentType, componentId };
  const queue = await context.service.queue();
  async function* framesOrFailure(signal: AbortSignal): AsyncGenerator<string> {
    try {
      yield* frames(queue.db, run, entry, queue.watch.follow(run, { signal, hold: memory.hold }));
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof TurnholdError)) context.onError(error);
      yield encode([{ type: "error", errorText: errorFrame(error).error }]) + DONE;
    }
  }
  return eventStream(context, request, framesOrFailure, { "x-vercel-ai-ui-message-stream": "v1", ...runHeaders(run) });
}
