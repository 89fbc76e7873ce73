import { isObject, type Json } from "../../core/json.js";
import type { Answers, Question } from "../../core/questions.js";
import type { RequestedCall } from "../../core/turn.js";

export const QUESTION_TOOL = "AskUserQuestion";

const textIn = (value: unknown): string => (typeof value === "string" && value.trim() ? value : "");
const objectsIn = (value: unknown): Json[] => (Array.isArray(value) ? value.filter(isObject) : []);

/** Claude Code always lets the user answer in their own words. */
export function questionsIn({ name, args }: RequestedCall): Question[] | undefined {
  if (name !== QUESTION_TOOL) return undefined;
  const questions = objectsIn(args.questions)
    .filter(({ question }) => textIn(question))
    .map(({ question, header, options, multiSelect }, index) => ({
      id: String(index + 1),
      text: textIn(question),
      ...(textIn(header) && { header: textIn(header) }),
      options: objectsIn(options)
        .filter(({ label }) => textIn(label))
        .map(({ label, description }) => ({
          label: textIn(label),
          ...(textIn(description) && { description: textIn(description) }),
        })),
      multiple: multiSelect === true,
      freeText: true,
    }));
  return questions.length > 0 ? questions : undefined;
}

/**
 * The input with which the tool gives the model these answers. Undefined unless every question has one. The model can
 * put answers of its own in the arguments, so only its questions are kept.
 */
export function answeredInput(call: RequestedCall, answers: Answers = {}): Json | undefined {
  const given = questionsIn(call)?.map(({ id, text }) => [text, answers[id]?.join(", ").toWellFormed()]);
  if (!given?.every(([, answer]) => answer)) return undefined;
  return { questions: call.args.questions, answers: Object.fromEntries(given) };
}
