import { isObject, type Json } from "../../core/json.js";
import type { Answers, Question } from "../../core/questions.js";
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

/** A call of `request_user_input_async`, as the call of `request_user_input` that asks the same. */
export function asWaitingQuestion({ id, args }: RequestedCall): RequestedCall {
  const questions = objectsIn(args.questions).map(({ title, options }, index) => ({
    id: String(index + 1),
    question: title,
    options: Array.isArray(options) ? options.map((label: unknown) => ({ label })) : [],
  }));
  return { id, name: QUESTION_TOOL, args: { questions } };
}

/** What `request_user_input` returns. Its only place for a refusal is among the answers, under an id of no question. */
export function toolReply(call: RequestedCall, outcome: Answers | string): Json {
  if (typeof outcome === "string") return { answers: { "(not answered)": { answers: [outcome] } } };
  const given = (questionsIn(call) ?? []).filter(({ id }) => Object.hasOwn(outcome, id));
  return { answers: Object.fromEntries(given.map(({ id }) => [id, { answers: outcome[id] }])) };
}

/** The same for a model that is not waiting for the call's output. */
export function answerNote(call: RequestedCall, outcome: Answers | string): string {
  const lines = (questionsIn(call) ?? []).map(({ id, text }) => {
    const answers = typeof outcome !== "string" && Object.hasOwn(outcome, id) ? outcome[id] : undefined;
    return `- ${JSON.stringify(text)}: ${answers ? JSON.stringify(answers) : "not answered"}`;
  });
  const intro = typeof outcome === "string" ? outcome : "The user has answered your questions.";
  return ["<turn_note>", intro, ...lines, "</turn_note>"].join("\n");
}
