import { isObject, type Json } from "../../core/json.js";
import type { Question } from "../../core/questions.js";
import type { RequestedCall } from "../../core/turn.js";

export const QUESTION_TOOL = "request_user_input";

const textIn = (value: unknown): string => (typeof value === "string" ? value : "");
const objectsIn = (value: unknown): Json[] => (Array.isArray(value) ? value.filter(isObject) : []);

/** Codex always lets the user answer in their own words, and takes one answer to a question. */
export function questionsIn({ name, args }: RequestedCall): Question[] | undefined {
  if (name !== QUESTION_TOOL) return undefined;
  const asked = objectsIn(args.questions).filter(({ question }) => textIn(question).trim());
  const ids = asked.map(({ id }) => textIn(id));
  const hasOwnIds = new Set(ids).size === ids.length && ids.every((id) => /^(?!__proto__$)[\w.-]{1,64}$/.test(id));
  const questions = asked.map(({ id, question, header, options }, index) => ({
    id: hasOwnIds ? textIn(id) : String(index + 1),
    text: textIn(question),
    ...(textIn(header) && { header: textIn(header) }),
    options: objectsIn(options)
      .filter(({ label }) => textIn(label).trim())
      .map(({ label, description }) => ({
        label: textIn(label),
        ...(textIn(description) && { description: textIn(description) }),
      })),
    multiple: false,
    freeText: true,
  }));
  return questions.length > 0 ? questions : undefined;
}
