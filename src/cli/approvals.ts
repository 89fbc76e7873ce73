import type { Approval } from "../core/run.js";
import type { AnswerSource } from "./keyboard.js";
import { askQuestions } from "./questions.js";
import type { WireCall } from "./show-activity.js";
import { note } from "./terminal.js";

/** What a paused run waits for. */
export const kindOf = ({ questions, plan }: WireCall): "questions" | "plan" | "call" =>
  questions ? "questions" : typeof plan === "string" ? "plan" : "call";

/** Whole and escaped: a person must see all that they approve. */
export function shownCall({ tool_name: name, tool_args: args }: WireCall): string {
  return `${JSON.stringify(name)} with ${JSON.stringify(args, null, 2)}`.replace(
    /[\p{Cf}\p{Zl}\p{Zp}\u007f-\u009f]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`,
  );
}

/** Only a colon joins a note to a yes: "yes but not yet" approves nothing. */
export function readVerdict(line: string): Pick<Approval, "approved" | "note"> {
  const [, word, rest] = /^(y|yes|n|no)\s*(?::\s*(.*))?$/is.exec(line) ?? [];
  return { approved: /^y/i.test(word ?? ""), note: (word ? rest : line) || undefined };
}

type Ask = (prompt: string) => Promise<string | undefined>;

async function askAboutCall(call: WireCall, ask: Ask): Promise<Approval | undefined> {
  note(`The agent wants to call ${shownCall(call)}`);
  const line = await ask("Approve? (y, y: a note, n, or a reason to deny) ");
  return line === undefined ? undefined : { callId: call.tool_call_id, ...readVerdict(line) };
}

/** The plan has been shown. */
async function askAboutPlan(call: WireCall, ask: Ask): Promise<Approval | undefined> {
  for (;;) {
    const line = await ask("Carry out this plan? (y, y: a note, n to reject it, or what to change) ");
    if (line === undefined) return undefined;
    if (line) return { callId: call.tool_call_id, ...readVerdict(line) };
  }
}

const ASKERS = { call: askAboutCall, plan: askAboutPlan, questions: askQuestions };

/** Asks about all that a run waits for. Resolves with nothing unless each has its answer. */
export async function answersTo(
  calls: WireCall[],
  source: AnswerSource,
  signal: AbortSignal,
): Promise<Approval[] | undefined> {
  // A pipe's next line is the next turn, written before anyone knew of the question or the plan.
  if (!source.interactive && calls.some((call) => kindOf(call) !== "call")) return undefined;
  const ask: Ask = async (prompt) => (await source.ask(prompt, signal).catch(() => undefined))?.trim();
  const approvals: Approval[] = [];
  for (const call of calls) {
    const approval = await ASKERS[kindOf(call)](call, ask);
    if (!approval) return undefined;
    approvals.push(approval);
  }
  return approvals;
}
