import type { Approval, PendingApproval } from "../../../core/run.js";
import { wireQuestion } from "../../../wire/questions.js";
import type { ChatToolCall, ChatToolOutput } from "../../../wire/ui-message.js";

/** How a call, a plan or an agent's questions look as a tool part, in the stream and in the history. */

export const UNFINISHED_CALL = "The turn ended before this call did.";

export function chatCall({ id, name, args, parentCallId, questions }: PendingApproval): ChatToolCall {
  return {
    toolCallId: id,
    // Each harness has a name and arguments of its own for this.
    ...(questions
      ? { toolName: "questions", input: { questions: questions.map(wireQuestion) } }
      : { toolName: name, input: args }),
    ...(parentCallId && { toolMetadata: { parent_call_id: parentCallId } }),
  };
}

/** What the answer makes of a plan or of questions. An ordinary call has yet to run, and its events will tell. */
export function outcomeOf(
  { questions, plan }: PendingApproval,
  { approved, answers = {}, note }: Approval,
): ChatToolOutput | { errorText: string } | undefined {
  if (!questions) return plan !== undefined && approved ? { output: "Approved." } : undefined;
  if (!approved) return { errorText: note || "Declined." };
  const lines = questions.map(({ id, text }) => `${text} ${answers[id]?.join(", ")}`);
  return { output: [...lines, ...(note ? [note] : [])].join("\n"), toolMetadata: { answers } };
}
