import { callUser } from "../core/abort.js";
import { matchesPattern } from "../core/name-pattern.js";
import type { Question } from "../core/questions.js";
import type { Approval, PendingApproval, RunContext, ToolCall } from "../core/run.js";
import type { RequestedCall } from "../core/turn.js";
import type { HarnessDefinition } from "../harness/definition.js";
import type { HostTools } from "./host-tools.js";
import { quoted, theySaid } from "./turn-note.js";

/**
 * The calls that need an approval: all, those of these tools (`*` stands for anything), or those that a function picks.
 * What covers the harness's shell tool covers `start_service` too.
 *
 * @example
 * const rule: ApprovalRule = ({ name, args }) => name === "Bash" && String(args.command).includes("git push");
 */
export type ApprovalRule =
  boolean | readonly string[] | ((call: ToolCall, context: RunContext) => boolean | Promise<boolean>);

/** @internal What the model is told of a call that was denied. */
export function denial({ note }: Approval): string {
  return `The user denied this call, so it was not made.${note ? ` They said: ${note}` : ""}`;
}

/** @internal What the model is told of a call that was approved, if anything was said. */
export function approvalText({ note }: Approval): string | undefined {
  return note?.trim() ? `The user approved this call, and said: ${note}` : undefined;
}

/** @internal What the model is told of its questions, where its tool cannot be given the answers. */
export function answerText({ approved, answers, note }: Approval, questions: readonly Question[]): string {
  const said = theySaid(note);
  if (!approved) return `The user declined to answer your questions.${said} Do not assume an answer.`;
  const pairs = questions.map(({ id, text }) => `${quoted(text)}: ${answers?.[id]?.map(quoted).join(", ")}.`);
  return `The user answered your questions. ${pairs.join(" ")}${said}`;
}

/** @internal Whether a call has to wait for a person. A rule that fails, fails the turn. */
export async function needsApproval(
  call: RequestedCall,
  rule: ApprovalRule,
  tools: HostTools,
  context: RunContext,
): Promise<boolean> {
  const covers = async (asked: RequestedCall | undefined): Promise<boolean> => {
    if (!asked) return false;
    if (typeof rule === "function") return Boolean(await rule(structuredClone(asked), context));
    return typeof rule === "boolean" ? rule : rule.some((pattern) => matchesPattern(pattern, asked.name));
  };
  const ask = async (): Promise<boolean> =>
    (await covers(call)) || (await covers(tools.asShellCall(call))) || tools.needsApproval(call, context);
  return callUser(ask, context.signal, "harness_failed", "The requireApproval rule failed, so the call was not made");
}

/** @internal A call as a pause shows it. */
export function pendingOf(harness: HarnessDefinition, call: RequestedCall): PendingApproval {
  const questions = harness.questionsIn(call);
  return questions?.length ? { ...call, questions } : call;
}
