import { faultInAnswer, MAX_ANSWER_CHARACTERS, type Question } from "../core/questions.js";
import type { Approval } from "../core/run.js";
import type { WireCall } from "./show-activity.js";
import { complain, tell } from "./terminal.js";

const DECLINE = /^\/decline(?:\s+(.*))?$/s;
const NUMBERS = /^\d+(?:[\s,]+\d+)*$/;

export function questionsOf({ questions = [] }: WireCall): Question[] {
  return questions.map(({ free_text: freeText, ...rest }) => ({ ...rest, freeText }));
}

/** So that an option's text cannot pass for another option. */
const oneLine = (text: string): string => text.trim().replace(/\s+/g, " ");

export function showQuestion({ header, text, options }: Question): void {
  tell(`? ${oneLine(header ? `${header}: ${text}` : text)}`);
  for (const [index, { label, description }] of options.entries())
    tell(`  ${index + 1}. ${oneLine(description && description !== label ? `${label}: ${description}` : label)}`);
}

/** What may be typed, as in "a number, or your own words". */
export function answerForms({ options, multiple, freeText }: Question): string {
  if (options.length === 0) return "your own words";
  return `${multiple ? "numbers such as 1,2" : "a number"}${freeText ? ", or your own words" : ""}`;
}

/** Numbers choose options. Anything else, and a number in double quotes, is a label or the user's own words. */
export function readAnswer(question: Question, typed: string): { given: string[] } | { fault: string } {
  const text = typed.trim();
  const labels = question.options.map(({ label }) => label);
  const given: string[] = [];
  if (labels.length > 0 && NUMBERS.test(text)) {
    for (const number of new Set(text.split(/[\s,]+/).map(Number))) {
      const label = labels[number - 1];
      const remedy = question.freeText ? ` To answer with the number itself, put it in quotes: "${text}"` : "";
      if (label === undefined) return { fault: `There is no option ${number}.${remedy}` };
      given.push(label);
    }
  } else {
    const words = text.replace(/^"([^"]*)"$/, "$1");
    given.push(labels.find((label) => label === words) ?? words);
  }
  if (text.length > MAX_ANSWER_CHARACTERS)
    return { fault: `An answer can have up to ${MAX_ANSWER_CHARACTERS} characters.` };
  const fault = faultInAnswer(question, given);
  return fault ? { fault: `The question ${fault}.` } : { given };
}

/** Asks each of a call's questions until it has an answer. Resolves with nothing if the input ends first. */
export async function askQuestions(
  call: WireCall,
  ask: (prompt: string) => Promise<string | undefined>,
): Promise<Approval | undefined> {
  const callId = call.tool_call_id;
  const answers = new Map<string, string[]>();
  for (const question of questionsOf(call)) {
    showQuestion(question);
    while (!answers.has(question.id)) {
      const line = await ask(`Answer (${answerForms(question)}; or /decline): `);
      if (line === undefined) return undefined;
      if (!line) continue;
      const declined = DECLINE.exec(line);
      if (declined) return { callId, approved: false, note: declined[1] };
      const read = readAnswer(question, line);
      if ("fault" in read) complain(read.fault);
      else answers.set(question.id, read.given);
    }
  }
  return { callId, approved: true, answers: Object.fromEntries(answers) };
}
