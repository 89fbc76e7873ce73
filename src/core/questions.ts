/**
 * One thing that an agent asks of its user.
 *
 * @example
 * const question: Question = { id: "1", text: "Which database?", options: [], multiple: false, freeText: true };
 */
export interface Question {
  /** Names it in the answers. Unique within its call. */
  id: string;
  text: string;
  /** A word or two to show above it. */
  header?: string;
  options: { label: string; description?: string }[];
  /** More than one answer may be given. */
  multiple: boolean;
  /** An answer need not be an option's label. */
  freeText: boolean;
}

/** By each question's id: the labels that were chosen, or the user's own words. */
export type Answers = Record<string, string[]>;

/**
 * The answer to one of a paused run's `pendingApprovals` that has `questions`.
 *
 * @example
 * await coder.continue(run.runId, [{ callId, answers: { [question.id]: "Postgres" } }]);
 */
export interface QuestionAnswers {
  callId: string;
  answers: Record<string, string | readonly string[]>;
  note?: string;
}

/**
 * The longest that one answer may be.
 *
 * @example
 * input.maxLength = MAX_ANSWER_CHARACTERS;
 */
export const MAX_ANSWER_CHARACTERS = 10_000;

/**
 * What the server would find wrong with the answer to a question, if anything, as in "takes one answer".
 *
 * @example
 * const canSend = faultInAnswer(question, chosen) === undefined;
 */
export function faultInAnswer({ options, multiple, freeText }: Question, given: readonly string[]): string | undefined {
  if (given.length === 0 || given.some((answer) => !answer.trim())) return "has no answer";
  if (given.length > 1 && !multiple) return "takes one answer";
  const labels = options.map(({ label }) => label);
  if (!freeText && given.some((answer) => !labels.includes(answer))) return `takes only ${labels.join(", ")}`;
  return undefined;
}
