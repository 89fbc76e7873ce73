import type { RunRef } from "../client/types.js";
import { HARNESSES } from "../harness/definitions.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient } from "./agent-client.js";
import { answersTo, kindOf } from "./approvals.js";
import { continueLine } from "./command-lines.js";
import type { TurnStop } from "./interrupt.js";
import { type AnswerSource, keyboard } from "./keyboard.js";
import { outcomeOf, type RunOutcome } from "./outcome.js";
import { answerForms, questionsOf, showQuestion } from "./questions.js";
import type { WireCall } from "./show-activity.js";
import { type ShownEnd, showStopped, showTurn } from "./show-turn.js";
import { note, printJson } from "./terminal.js";

export interface ShownRun {
  outcome: RunOutcome;
  /** Absent if the events stopped before the run did. */
  run?: RunRef | undefined;
}

/** A run's events, or a pause that an earlier command left. */
export type TurnStart = AsyncIterable<WireEvent> | ShownEnd;

interface ShowOptions {
  stop: TurnStop;
  json?: boolean | undefined;
  source?: AnswerSource;
}

async function printRun(agent: AgentClient, stream: AsyncIterable<WireEvent>, stop: TurnStop): Promise<ShownRun> {
  const events: WireEvent[] = [];
  for await (const event of stream) events.push(event);
  const last = events.at(-1);
  let run = last && (await agent.read(last));
  if (run?.status === "PAUSED" && stop.either.aborted) run = await agent.end(run, stop.cancel);
  printJson(run ? { ...run, events: run.events ?? events } : null);
  return { outcome: run ? outcomeOf(run) : "ERROR", run };
}

/** Prints the command that answers what a run waits for. */
function noteHowToAnswer({ flags }: AgentClient, run: RunRef, calls: WireCall[]): void {
  const line = continueLine(run.session_id, flags);
  const kinds = new Set(calls.map(kindOf));
  const questions = calls.flatMap(questionsOf);
  if (questions.length > 0) {
    const answers = questions.map(() => " --answer <answer>").join("");
    const forms = questions.map(answerForms).join("; then ");
    note(`Paused. To answer: ${line}${answers}${kinds.size > 1 ? " --approve" : ""}`);
    note(`Give ${forms}. To decline, use --deny instead.`);
  } else if (kinds.has("plan")) {
    note(`Paused. To carry out the plan: ${line} --approve`);
    note('To have it revised, use --deny "what to change" instead. To reject it, use --deny alone.');
  } else note(`Paused. To go on, with --approve or --deny: ${line} --approve`);
  const live = Object.values(HARNESSES).flatMap(({ pause, title }) => (pause === "live" ? title : []));
  if (kinds.has("call"))
    note(`${live.join(", ")}, and any agent without a sandbox, can wait only while its process lives.`);
  else if (flags.sandbox === "none") note("An agent without a sandbox can wait only while its process lives.");
}

/**
 * Shows a run to its end, asking about whatever it waits for. With no answer, it stays paused. With `json` it asks
 * nothing, and prints only the run, with its events.
 */
export async function showToEnd(
  agent: AgentClient,
  from: TurnStart,
  { stop, json, source = keyboard }: ShowOptions,
): Promise<ShownRun> {
  if (json && !("outcome" in from)) return printRun(agent, from, stop);
  let end = "outcome" in from ? from : await showTurn(from, agent.rollsBack);
  while (end.outcome === "PAUSED") {
    if (!source.interactive) for (const question of end.calls.flatMap(questionsOf)) showQuestion(question);
    const approvals = await answersTo(end.calls, source, stop.either);
    if (stop.either.aborted) {
      const run = await agent.end(end.run, stop.cancel);
      showStopped(run, agent.rollsBack);
      return { outcome: outcomeOf(run), run };
    }
    if (!approvals) {
      noteHowToAnswer(agent, end.run, end.calls);
      break;
    }
    end = await showTurn(agent.answer(end.run, approvals, stop), agent.rollsBack);
  }
  return end;
}
