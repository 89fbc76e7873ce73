import type { Sql } from "../../../db/sql.js";
import { withoutRetracted } from "../../../protocol/retraction.js";
import { isAtRest, type Run, type RunEvent, type ToolCall } from "../../../protocol/run.js";
import type { ChatMessage, ChatPart, RetractionPart, ToolState } from "../../../protocol/ui-message.js";
import { readAllEvents } from "../../../runs/event-log.js";
import { firstOf, turnsIn } from "../../../runs/turns.js";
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

/** The text and the calls in their order, without what an abandoned attempt or reply gave. */
function piecesOf(events: RunEvent[]): Piece[] {
  const pieces: Piece[] = [];
  let kept = 0;
  const put = (call: ToolCall): void => {
    const at = pieces.findLastIndex((piece) => piece.type === "call" && piece.call.id === call.id);
    pieces[at < 0 ? pieces.length : at] = { type: "call", call };
  };
  for (const event of events) {
    const last = pieces.length > kept ? pieces.at(-1) : undefined;
    if (event.type === "RunContent" && last?.type === "text") last.text += event.content;
    else if (event.type === "RunContent") pieces.push({ type: "text", text: event.content });
    else if (event.type === "RunContentRetracted") pieces.push({ type: "data-retraction", data: event });
    else if (event.type === "ToolCallStarted" || event.type === "ToolCallCompleted") put(event.tool);
    else if (event.type === "RunPaused") event.tools.forEach(put);
    else if (event.type === "RunContinued") kept = pieces.length;
    else if (event.type === "RunRetried") pieces.length = kept;
  }
  return withoutRetracted(pieces);
}

async function answerOf(sql: Sql, run: Run): Promise<ChatPart[]> {
  const events = await readAllEvents(sql, run, () => true);
  // Past their retention, the run itself still has its calls and its answer.
  const pieces = events.length > 0 ? piecesOf(events) : run.tools.map((call): Piece => ({ type: "call", call }));
  const isUnsaid = events.length === 0 || (run.status === "COMPLETED" && pieces.at(-1)?.type !== "text");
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
  const outcome = { ...metadata, usage: chatUsage(run.usage), error: run.error, warnings: run.metadata.warnings };
  return [question, { id: run.runId, role: "assistant", metadata: outcome, parts: await answerOf(sql, run) }];
}

/** Only a turn that took no effect can be. */
async function isAskedAgain(sql: Sql, run: Run, { sessionSeq: from }: Run): Promise<boolean> {
  if (run.status === "COMPLETED") return false;
  const id = messageIdOf(run);
  const later = turnsIn(sql, run.sessionId, { from, mentioning: id });
  return (await firstOf(later, (turn) => messageIdOf(turn) === id)) !== undefined;
}

/** The messages of the newest turns, the oldest first. `next` is the turn that follows them, on the page before. */
export async function pageOfMessages(
  sql: Sql,
  newestFirst: AsyncIterable<Run>,
  limit: number,
  next: Run | undefined,
): Promise<ChatMessage[]> {
  const seen = new Set<string>();
  const turns: ChatMessage[][] = [];
  let bytes = 0;
  for await (const run of newestFirst) {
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
