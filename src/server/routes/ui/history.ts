import { isAtRest, type Run, type RunEvent, type ToolCall } from "../../../core/run.js";
import { batchesOf, type Reserve, UNLIMITED } from "../../../db/batches.js";
import type { Sql } from "../../../db/sql.js";
import { eventsOf } from "../../../queue/event-pages.js";
import { OutputQuota } from "../../../queue/progress.js";
import { type RunHead, runReader } from "../../../queue/records.js";
import { findRunRange, runsInRange } from "../../../sessions/run-list.js";
import { firstOf, turnsIn } from "../../../sessions/turns.js";
import { withoutRetracted } from "../../../wire/retraction.js";
import type { ChatMessage, ChatPart, RetractionPart, ToolState } from "../../../wire/ui-message.js";
import { chatUsage, UNFINISHED_CALL } from "./chunks.js";

/** The key of a run's metadata that has the id which the browser gave its message. */
export const MESSAGE_ID = "chat_message_id";

/** A page ends with the turn that takes it past this much JSON. */
const MAX_PAGE_BYTES = 16 * 2 ** 20;

export const messageIdOf = ({ metadata, runId }: Run): string => String(metadata[MESSAGE_ID] ?? `${runId}-user`);

function stateOf(run: Run, { id, result, isError }: ToolCall): ToolState {
  if (run.status === "PAUSED" && run.pendingApprovals?.some((call) => call.id === id))
    return { state: "approval-requested", approval: { id } };
  const answer = run.approvals?.findLast(({ callId }) => callId === id);
  const reason = answer?.note;
  if (answer?.approved === false) return { state: "output-denied", approval: { id, approved: false, reason } };
  const approval = answer && ({ id, approved: true, reason } as const);
  if (result !== undefined && !isError) return { state: "output-available", output: result, approval };
  if (result === undefined && run.status === "PAUSED") return { state: "input-available" };
  return { state: "output-error", errorText: result ?? UNFINISHED_CALL, approval };
}

type Piece = { type: "text"; text: string } | { type: "call"; call: ToolCall } | RetractionPart;

/**
 * The text and the calls in their order, without what an abandoned attempt or reply gave, and with no more of the
 * outputs than the run keeps. Undefined if there are no events.
 */
async function piecesOf(events: AsyncIterable<RunEvent>): Promise<Piece[] | undefined> {
  let pieces: Piece[] = [];
  let quota: OutputQuota | undefined;
  let kept = 0;
  const put = (call: ToolCall): void => {
    const at = pieces.findLastIndex((piece) => piece.type === "call" && piece.call.id === call.id);
    pieces[at < 0 ? pieces.length : at] = { type: "call", call };
  };
  const drop = (ids: Set<string>): void => {
    const holds = (piece: Piece): boolean => piece.type !== "call" || !ids.has(piece.call.id);
    kept = pieces.slice(0, kept).filter(holds).length;
    pieces = pieces.filter(holds);
  };
  for await (const event of events) {
    if (!quota || event.type === "RunRetried") quota = new OutputQuota();
    const last = pieces.length > kept ? pieces.at(-1) : undefined;
    if (event.type === "RunContent" && last?.type === "text") last.text += event.content;
    else if (event.type === "RunContent") pieces.push({ type: "text", text: event.content });
    else if (event.type === "RunContentRetracted") pieces.push({ type: "data-retraction", data: event });
    else if (event.type === "ToolCallStarted") put(event.tool);
    else if (event.type === "ToolCallCompleted") put({ ...event.tool, result: quota.keep(event.tool.result) });
    else if (event.type === "RunPaused") event.tools.forEach(put);
    else if (event.type === "RunContinued") kept = pieces.length;
    else if (event.type === "RunRetried") pieces.length = kept;
    else if (event.type === "RunResumed") drop(new Set(event.voidToolCalls));
  }
  return quota && withoutRetracted(pieces);
}

async function answerOf(sql: Sql, run: Run): Promise<ChatPart[]> {
  const told = await piecesOf(eventsOf(sql, run, UNLIMITED, (event) => [event]));
  // Past their retention, the run itself still has its calls and its answer.
  const [whole] = told ? [] : await runReader(sql).read([run.runId]);
  const pieces = told ?? whole?.tools.map((call): Piece => ({ type: "call", call })) ?? [];
  const isUnsaid = !told || (run.status === "COMPLETED" && !run.stopReason && pieces.at(-1)?.type !== "text");
  if (isUnsaid && run.content) pieces.push({ type: "text", text: run.content });
  return pieces.flatMap((piece, at): ChatPart[] => {
    if (piece.type !== "call")
      return piece.type === "text" ? [{ type: "step-start" }, { ...piece, state: "done" }] : [];
    const { id: toolCallId, name: toolName, args: input } = piece.call;
    const call = { toolCallId, toolName, input, providerExecuted: true } as const;
    const part: ChatPart = { type: "dynamic-tool", ...call, ...stateOf(run, piece.call) };
    return at === 0 ? [{ type: "step-start" }, part] : [part];
  });
}

/** A turn as the SDK's messages. One that is under way has no answer yet: its stream gives that. */
async function messagesOf(sql: Sql, run: Run): Promise<ChatMessage[]> {
  const metadata = { run_id: run.runId, status: run.status };
  const attachments = (run.attachments ?? []).map(({ name, mediaType, sizeBytes }): ChatPart => {
    return { type: "data-attachment", data: { name, media_type: mediaType, size_bytes: sizeBytes } };
  });
  const parts: ChatPart[] = [...attachments, { type: "text", text: run.input }];
  const question: ChatMessage = { id: messageIdOf(run), role: "user", metadata, parts };
  if (!isAtRest(run.status)) return [question];
  const { stopReason: stop_reason, usage, error } = run;
  const outcome = { ...metadata, stop_reason, usage: chatUsage(usage), error, warnings: run.metadata.warnings };
  return [question, { id: run.runId, role: "assistant", metadata: outcome, parts: await answerOf(sql, run) }];
}

/** Only a turn that took no effect can be. */
async function isAskedAgain(sql: Sql, run: Run, { sessionSeq: from }: RunHead): Promise<boolean> {
  if (run.status === "COMPLETED") return false;
  const id = messageIdOf(run);
  const later = turnsIn(sql, run.sessionId, { from, mentioning: id });
  return (await firstOf(later, (turn) => messageIdOf(turn) === id)) !== undefined;
}

/** About what a page takes that ends with this turn: its runs' sizes, up to the one that fills it. */
async function pageBytes(sql: Sql, { sessionId, userId, sessionSeq }: Run, limit: number): Promise<number> {
  const range = await findRunRange(sql, { sessionId, userId }, { before: sessionSeq + 1, limit });
  const found = [];
  for await (const run of runsInRange(sql, range)) found.unshift(run);
  let bytes = 0;
  for await (const ids of batchesOf(found)) {
    bytes += await runReader(sql).sizeOf(ids);
    if (bytes > MAX_PAGE_BYTES) break;
  }
  return bytes;
}

/** The messages of the newest turns, the oldest first. `next` is the turn that follows them, on the page before. */
export async function pageOfMessages(
  sql: Sql,
  newestFirst: AsyncIterable<Run>,
  limit: number,
  next: RunHead | undefined,
  reserve: Reserve,
): Promise<ChatMessage[]> {
  const seen = new Set<string>();
  const turns: ChatMessage[][] = [];
  let bytes = 0;
  for await (const run of newestFirst) {
    // Once for the whole page: readers that each held a part and waited for more would hold up one another.
    if (seen.size === 0) await reserve(await pageBytes(sql, run, limit));
    // A message that was asked again has only its last answer.
    if (seen.has(messageIdOf(run))) continue;
    seen.add(messageIdOf(run));
    if (next && (await isAskedAgain(sql, run, next))) continue;
    const messages = await messagesOf(sql, run);
    bytes += Buffer.byteLength(JSON.stringify(messages));
    if (turns.push(messages) >= limit || bytes > MAX_PAGE_BYTES) break;
  }
  return turns.reverse().flat();
}
