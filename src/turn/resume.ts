import { type Failure, hasCode } from "../core/errors.js";
import type { ToolOutcome } from "../core/turn.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import type { OutsideCall } from "../queue/outside-calls.js";
import { readOutsideCalls, storeOutsideCalls } from "../queue/outside-calls.js";
import type { AnsweredCall } from "../queue/records.js";
import type { Report } from "../queue/report.js";
import { LOST_TO_INFRASTRUCTURE } from "../queue/retry.js";
import { eventsBackTo, readProgress, type Savepoint, savepointIn, storeSavepoint } from "../queue/savepoint.js";
import { answerText } from "./approval-rule.js";
import { saveDraftAs } from "./draft-merge.js";
import { replyCallOf } from "./outside.js";
import { planNote } from "./plan.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { quoted, turnNote } from "./turn-note.js";

/** How a turn goes on from a savepoint, its own or a draft's. */

const CUT: ToolOutcome = { result: "The turn was stopped or lost before this call ended.", isError: true };
const MAX_LISTED = 50;
const MAX_RESULT_CHARACTERS = 2000;

/** Gives a retry, or the follow-up of a failed run, its draft as its first savepoint, with all that the model has to be told of it. */
export async function adoptDraft(attempt: Attempt, agent: SandboxedAgent): Promise<void> {
  const { claim, report } = attempt;
  const { draftOf, steeredFrom } = claim.request;
  if (!draftOf || attempt.savepoint) return;
  const isFollowUp = draftOf === steeredFrom;
  const adopt = async (tx: Sql, checkpointId: string): Promise<Savepoint> => {
    const { saved, result } = await readProgress(tx, draftOf);
    const { plan, steerIds = [], lacksPrompt, midTurn } = savepointIn(saved) ?? {};
    const progress = {
      ...{ content: "", tools: [], metadata: {} },
      // Only a draft from after the approval has been told of it. Any other has its plan approved anew.
      plan: plan ? undefined : result?.plan,
      steersRead: Object.fromEntries(steerIds.map((steerId) => [steerId, 0])),
    };
    const [running, ended] = [midTurn?.running ?? [], endingOf(result?.error)];
    const savepoint = {
      ...{ checkpointId, plan, steerIds, lacksPrompt: isFollowUp || lacksPrompt },
      midTurn: { eventCount: claim.eventCount, progress, answer: "", running, ended },
    };
    await storeSavepoint(tx, claim.runId, savepoint, attempt.spent);
    await storeOutsideCalls(tx, claim.runId, await readOutsideCalls(tx, draftOf));
    return savepoint;
  };
  attempt.savepoint = await saveDraftAs(attempt, agent.checkpoints, draftOf, adopt).catch((error: unknown) => {
    // Its message has to be answered, with the draft or without.
    if (isFollowUp && hasCode(error, "draft_not_found", "session_moved_on")) return undefined;
    return agent.computers.handBack(attempt, "unstarted", error);
  });
  const { plan, steersRead = {} } = attempt.savepoint?.midTurn?.progress ?? {};
  Object.assign(report.progress, { plan, steersRead: new Map(Object.entries(steersRead)) });
}

/** Tells the run's readers what the savepoint does not hold, and ends the calls that it caught under way. */
export async function announceResume({ db, claim, report }: Attempt): Promise<void> {
  const midTurn = savepointIn(claim.saved)?.midTurn;
  for (const event of midTurn ? await eventsBackTo(db, claim, midTurn) : []) await report.announce(event);
  if (midTurn || claim.interruptRequested) await endOpenCalls(report);
}

export async function endOpenCalls(report: Report): Promise<void> {
  for (const { id } of report.progress.openCalls) await report.emit({ type: "toolCompleted", id, ...CUT });
}

/** The stored calls are read only where there can be some. */
export async function earlierOutsideCalls({ db, claim }: Attempt): Promise<OutsideCall[]> {
  return claim.attempt > 1 || claim.request.draftOf ? readOutsideCalls(db, claim.runId) : [];
}

const endingOf = (error: Failure | undefined): string =>
  error ? `failed with ${quoted(error.message)}` : "was cancelled";

function section(heading: string, lines: string[]): string[] {
  const more = lines.length > MAX_LISTED ? [`- And ${lines.length - MAX_LISTED} earlier ones.`] : [];
  return lines.length === 0 ? [] : [heading, ...more, ...lines.slice(-MAX_LISTED).map((line) => `- ${line}`)];
}

function lineOn({ name, input, outcome }: OutsideCall): string {
  const gave = outcome && quoted(outcome.result.slice(0, MAX_RESULT_CHARACTERS));
  const fate = outcome ? `it was made, and ${outcome.isError ? "failed with" : "gave"} ${gave}` : "it may have run";
  return `${quoted(name)} with ${quoted(input)}: ${fate}.`;
}

function onAnswer(answer: AnsweredCall): string {
  const { call, approved, note } = answer;
  if (call.questions) return answerText(answer, call.questions);
  const { name, input } = replyCallOf(call);
  const waited = `Your call of ${quoted(name)} with ${quoted(input)} waited for a person, and has not run.`;
  if (approved) return `${waited} They approved it. Make it again, with exactly the same arguments.`;
  return `${waited} They denied it${note ? `, and said: ${quoted(note)}` : "."}`;
}

/** What the model is told as it goes on. Undefined for a turn that begins with nothing behind it. */
export function resumeNote(
  attempt: Attempt,
  outside: readonly OutsideCall[],
  answer: AnsweredCall | undefined,
): string | undefined {
  const { plan, midTurn } = attempt.savepoint ?? {};
  const notes = [plan === "made" && !midTurn && planNote(attempt), lossNote(attempt, outside, answer)];
  return notes.filter(Boolean).join("\n") || undefined;
}

function lossNote(
  { savepoint, claim }: Attempt,
  outside: readonly OutsideCall[],
  answer: AnsweredCall | undefined,
): string | undefined {
  const midTurn = savepoint?.midTurn;
  if (!midTurn && outside.length === 0) return undefined;
  const setback = claim.result?.setback;
  const ended = setback && !LOST_TO_INFRASTRUCTURE.includes(setback.code) ? endingOf(setback) : midTurn?.ended;
  const lastTry = ended ? `Your last try ${ended}, and you are asked to go on. ` : "";
  return turnNote([
    midTurn
      ? `${lastTry}You are on a new computer. Its files are as they were at this point of the conversation, but all background processes and subagents are gone. Services, if there are any, have been started again.`
      : "An earlier try was lost, and the changes to files that this conversation does not show are undone.",
    ...section(
      "These were running, and were cut off. Start or message them again if you need them:",
      midTurn?.running.map(quoted) ?? [],
    ),
    ...section(
      "These calls came later than the files or the conversation. What they did outside this computer was not undone, so check before you repeat one:",
      outside.filter(({ id }) => id !== answer?.call.id).map(lineOn),
    ),
    ...(answer ? [onAnswer(answer)] : []),
    "Go on with the task. Do not repeat what is done, and do not mention this note.",
  ]);
}
