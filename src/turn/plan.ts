import { TurnholdError } from "../core/errors.js";
import { PLANNING } from "../core/plan-words.js";
import type { PendingApproval } from "../core/run.js";
import type { Attempt } from "../queue/attempt.js";
import type { RunResult } from "../queue/records.js";
import { theySaid, turnNote } from "./turn-note.js";

/** A run that plans first, whatever its harness: its answer is the plan, and it goes on by a note. */

export const PLAN_INSTRUCTIONS =
  `${PLANNING} Read what you need, but change nothing: no file, and nothing outside this computer. Commands have no ` +
  "network, and whatever they write is discarded. Your final answer is the plan, whole and in Markdown: what you will " +
  "do, in which files, and how you will check it. Do not ask whether to go ahead. The user is shown the plan, and you " +
  "will be told when you may carry it out.";

/** Notes the plan on the run, and gives what its pause asks. */
export function proposePlan({ report: { progress } }: Attempt, text: string): PendingApproval {
  if (!text.trim()) throw new TurnholdError("harness_failed", "The agent ended its turn without a plan. Ask again.");
  progress.plan = { text };
  // An answer that is sent twice must not fit a later plan.
  return { id: `plan-${progress.approvals.length + 1}`, name: "plan", args: { plan: text }, plan: text };
}

/** How a run ends whose plan was denied with nothing said. Undefined for any other. */
export function deniedPlan({ report, claim }: Attempt): Partial<RunResult> | undefined {
  const { text, approved, note } = report.progress.plan ?? {};
  return approved === false && !note?.trim() && !claim.interruptRequested
    ? { content: text, stopReason: "plan_denied" }
    : undefined;
}

/** What the model is told of the answer to the plan with which its conversation ends. */
export function planNote({ report }: Attempt): string {
  const { approved, note } = report.progress.plan ?? {};
  const said = theySaid(note);
  return turnNote([
    approved
      ? `The user approved your plan.${said} Planning is over, and you can change things. Carry the plan out now.`
      : `The user wants your plan changed.${said} Answer with the whole revised plan, and still change nothing.`,
  ]);
}
