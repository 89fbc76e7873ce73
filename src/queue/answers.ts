import { TurnholdError } from "../core/errors.js";
import { faultInAnswer } from "../core/questions.js";
import type { Approval, PendingApproval } from "../core/run.js";
import type { AnsweredCall } from "./records.js";

function refuse(message: string): never {
  throw new TurnholdError("invalid_request", message);
}

/** A plain yes, as from a program that approves everything, is no answer to a question. */
function checkAnswers({ id: callId, questions }: PendingApproval, { approved, answers }: Approval): void {
  if (!questions || !approved) {
    if (answers)
      refuse(`${questions ? "A refusal of" : "The approval of"} ${callId} takes no answers. Leave them out.`);
    return;
  }
  const given = new Map(Object.entries(answers ?? {}));
  for (const question of questions) {
    const fault = faultInAnswer(question, given.get(question.id) ?? []);
    const name = `Question "${question.id}" of ${callId} (${JSON.stringify(question.text.slice(0, 200))})`;
    if (fault) refuse(`${name} ${fault}. Answer each question, or decline them all.`);
    given.delete(question.id);
  }
  const ids = questions.map(({ id }) => id).join(", ");
  if (given.size > 0) refuse(`An answer to ${callId} is to none of its questions, which are ${ids}.`);
}

/** Pairs each waiting call with its one answer. A call that is left out is never taken as approved. */
export function answersTo(pending: PendingApproval[], approvals: Approval[]): AnsweredCall[] {
  const answers = pending.flatMap((call) => {
    const given = approvals.filter(({ callId }) => callId === call.id);
    return given.length === 1 ? given.map((approval) => ({ ...approval, call })) : [];
  });
  if (answers.length !== pending.length || approvals.length !== pending.length)
    refuse(`Give one answer to each call that waits, and to no other: ${pending.map(({ id }) => id).join(", ")}.`);
  for (const answer of answers) checkAnswers(answer.call, answer);
  return answers;
}
