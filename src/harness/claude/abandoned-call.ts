import { randomUUID } from "node:crypto";
import { closeSync, constants, fstatSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Json, objectAt } from "../../core/json.js";
import { linesOf, parseLine } from "../file-lines.js";
import { openTranscriptIn } from "../transcript-file.js";
import { QUESTION_TOOL } from "./questions.js";

/** As far back as Claude Code looks for a deferred call. */
const TAIL_BYTES = 2 ** 20;

const NO_RESULT = "Tool result missing: the turn was stopped at this call, which may or may not have run.";
const NO_ANSWER = "The turn was stopped before the user answered. Do not assume an answer.";

/** The line that defers a call, if the conversation has not gone on since, with the id of the line that makes the call. */
async function lastDeferral(file: number): Promise<{ deferral: Json; callLineId: unknown } | undefined> {
  const { size } = fstatSync(file);
  const replies: Buffer[] = [];
  let deferral: Json | undefined;
  const idIn = (line: Json): string => `"${objectAt(line, "attachment")?.toolUseID}"`;
  for await (const line of linesOf(file, Math.max(0, size - TAIL_BYTES), size)) {
    const isReply = line.includes('"role":"assistant"');
    if (isReply) replies.push(line);
    if (line.includes('"attachment":{"type":"hook_deferred_tool"')) deferral = parseLine(line);
    else if (deferral && (isReply || line.includes('"role":"user"'))) {
      const isSiblingsResult = line.includes('"type":"tool_result"') && !line.includes(idIn(deferral));
      if (!isSiblingsResult) deferral = undefined;
    }
  }
  const id = deferral && idIn(deferral);
  const call = id && replies.findLast((line) => line.includes(id));
  return deferral && { deferral, callLineId: call ? parseLine(call)?.uuid : deferral.parentUuid };
}

/**
 * Gives a result to the deferred call that a transcript ends in, for a turn that does not take it up. Claude Code would
 * try to make the call, and answers no prompt at all if this turn lacks the tool.
 */
export async function closeAbandonedCall(stateDir: string, nativeId: string): Promise<void> {
  const { file } =
    openTranscriptIn(join(stateDir, "projects"), 1, nativeId, constants.O_RDWR | constants.O_APPEND) ?? {};
  if (file === undefined) return;
  try {
    const { deferral, callLineId } = (await lastDeferral(file)) ?? {};
    if (!deferral) return;
    const { attachment: _, ...shared } = deferral;
    const { toolUseID, toolName } = objectAt(deferral, "attachment") ?? {};
    const content = toolName === QUESTION_TOOL ? NO_ANSWER : NO_RESULT;
    const message = {
      role: "user",
      content: [{ type: "tool_result", content, is_error: true, tool_use_id: toolUseID }],
    };
    const place = { parentUuid: callLineId, sourceToolAssistantUUID: callLineId, uuid: randomUUID() };
    writeFileSync(file, `${JSON.stringify({ ...shared, ...place, type: "user", message, timestamp: new Date() })}\n`);
  } finally {
    closeSync(file);
  }
}
