import { isAtRest, type Run } from "../../../core/run.js";
import { batchesOf, type Reserve } from "../../../db/batches.js";
import type { Sql } from "../../../db/sql.js";
import { type RunHead, runReader } from "../../../queue/records.js";
import { findRunRange, runsInRange } from "../../../sessions/run-list.js";
import { firstOf, turnsIn } from "../../../sessions/turns.js";
import { wireAttachment } from "../../../wire/run-parts.js";
import type { ChatMessage, ChatPart } from "../../../wire/ui-message.js";
import { chatUsage } from "./details.js";
import { storedAnswer } from "./stored-answer.js";

/** The key of a run's metadata that has the id which the browser gave its message. */
export const MESSAGE_ID = "chat_message_id";

/** A page ends with the turn that takes it past this much JSON. */
const MAX_PAGE_BYTES = 16 * 2 ** 20;

/** A run that a steering message became has the metadata of the run before it, but is another message. */
export const messageIdOf = ({ metadata, runId, steeredFrom }: Run): string =>
  String((steeredFrom ? undefined : metadata[MESSAGE_ID]) ?? `${runId}-user`);

/** A turn as the SDK's messages. One that is under way has no answer yet: its stream gives that. */
async function messagesOf(sql: Sql, run: Run): Promise<ChatMessage[]> {
  const metadata = { run_id: run.runId, status: run.status };
  const attachments = (run.attachments ?? []).map(
    (file): ChatPart => ({ type: "data-attachment", data: wireAttachment(file) }),
  );
  const parts: ChatPart[] = [...attachments, { type: "text", text: run.input }];
  const question: ChatMessage = { id: messageIdOf(run), role: "user", metadata, parts };
  if (!isAtRest(run.status)) return [question];
  const { stopReason: stop_reason, followedBy: followed_by, usage, error } = run;
  const outcome = {
    ...metadata,
    stop_reason,
    followed_by,
    usage: chatUsage(usage),
    error,
    warnings: run.metadata.warnings,
  };
  return [question, { id: run.runId, role: "assistant", metadata: outcome, parts: await storedAnswer(sql, run) }];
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
  const range = await findRunRange(sql, { sessionId, userId, withoutEdits: true }, { before: sessionSeq + 1, limit });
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
