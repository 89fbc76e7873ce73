import { z } from "zod";
import { type Answers, MAX_ANSWER_CHARACTERS, type Question } from "../core/questions.js";

/** An agent's questions, in our own form and in AgentOS's two, and the answers that come back in any of the three. */

const optionSchema = z.object({
  label: z.string().describe("What to show, and what to answer with"),
  description: z.string().optional().describe("What it would mean"),
});

export const questionSchema = z
  .object({
    id: z.string().describe("Names it in answers"),
    text: z.string().describe("What is asked"),
    header: z.string().optional(),
    options: z.array(optionSchema),
    multiple: z.boolean().describe("More than one answer may be given"),
    free_text: z.boolean().describe("An answer need not be an option's label"),
  })
  .meta({ id: "Question" });

/**
 * @example
 * const asked: Question[] = run.tools.flatMap(({ questions }) => questions ?? []);
 */
export type WireQuestion = z.infer<typeof questionSchema>;

export function wireQuestion({ freeText, ...question }: Question): WireQuestion {
  return { ...question, free_text: freeText };
}

export const answersSchema = z.record(z.string(), z.array(z.string()));

/** Each has every question, so that a client needs to know only one. The Python client demands the null fields too. */
export const userInputShape = {
  user_input_schema: z
    .array(
      z.object({
        name: z.string().describe("The question's id"),
        field_type: z.enum(["str", "list"]).describe("list if it takes several answers"),
        description: z.string().describe("The question, with its options"),
        value: z.null(),
      }),
    )
    .nullish(),
  user_feedback_schema: z
    .array(
      z.object({
        question: z.string(),
        header: z.string().nullable(),
        options: z.array(optionSchema.extend({ selected: z.boolean() })),
        multi_select: z.boolean().describe("More than one option may be chosen"),
        selected_options: z.null(),
      }),
    )
    .nullish(),
};

export function wireUserInput(questions: Question[]): z.infer<z.ZodObject<typeof userInputShape>> {
  return {
    user_input_schema: questions.map(({ id, text, options, multiple }) => ({
      name: id,
      field_type: multiple ? "list" : "str",
      description: options.length > 0 ? `${text} (${options.map(({ label }) => label).join(" / ")})` : text,
      value: null,
    })),
    user_feedback_schema: questions.map(({ text, header, options, multiple }) => ({
      question: text,
      header: header ?? null,
      options: options.map((option) => ({ ...option, selected: false })),
      multi_select: multiple,
      selected_options: null,
    })),
  };
}

const MAX_ANSWERS = 100;

const answerField = z.string().max(MAX_ANSWER_CHARACTERS);
const answerListField = z.array(answerField).max(MAX_ANSWERS);
const NOT_AN_ANSWER = `must be text of at most ${MAX_ANSWER_CHARACTERS} characters, or a list of such`;

export const sentAnswersField = z.record(z.string(), z.union([answerField, answerListField], NOT_AN_ANSWER).nullish());

export const filledInShape = {
  answers: sentAnswersField.nullish(),
  user_input_schema: z
    .array(
      z.looseObject({
        name: z.string().describe("The question's id"),
        value: z.union([answerField, answerListField, z.number(), z.boolean()], NOT_AN_ANSWER).nullish(),
      }),
    )
    .nullish(),
  user_feedback_schema: z
    .array(z.looseObject({ question: z.string(), selected_options: answerListField.nullish() }))
    .nullish(),
};

export type FilledIn = z.output<z.ZodObject<typeof filledInShape>>;

function valuesFor({ id, text }: Question, at: number, form: FilledIn): unknown[] {
  const feedback = form.user_feedback_schema ?? [];
  // Two questions may have the same text.
  const chosen = [feedback[at], ...feedback].find((sent) => sent?.question === text);
  return [
    form.answers && Object.hasOwn(form.answers, id) ? form.answers[id] : undefined,
    chosen?.selected_options,
    form.user_input_schema?.find(({ name }) => name === id)?.value,
  ].flat();
}

/** Each as a list of texts. An unset or blank value is no answer, and a question without one is left out. */
export function answersAsGiven(sent: Record<string, unknown>): Answers {
  return Object.fromEntries(
    Object.entries(sent).flatMap(([id, values]) => {
      const given = [values]
        .flat()
        .map((value) => String(value ?? ""))
        .filter((value) => value.trim());
      return given.length > 0 ? [[id, [...new Set(given)]]] : [];
    }),
  );
}

/** What these forms say to the questions. An answer under an unknown id is kept, for the run to refuse. */
export function answersIn(questions: Question[], forms: FilledIn[]): Answers {
  const found = questions.map((question, at) => [question.id, forms.flatMap((form) => valuesFor(question, at, form))]);
  return answersAsGiven(
    Object.fromEntries([...forms.flatMap(({ answers }) => Object.entries(answers ?? {})), ...found]),
  );
}
