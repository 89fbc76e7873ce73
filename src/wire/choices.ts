import { z } from "zod";
import { EFFORTS, MAX_INSTRUCTIONS_CHARACTERS, type OfferedChoices, type RunChoices } from "../core/choices.js";
import { integerField } from "./fields.js";

const effortSchema = z.enum(EFFORTS);
const modeSchema = z.enum(["plan"]);

/** What a caller may ask of one run. Each is refused unless the component's `choices` offer it. */
export const choicesShape = {
  model: z.string().min(1).max(256).optional().describe("The model for this run, from the component's choices"),
  effort: effortSchema.optional().describe("How hard the model thinks, from the component's choices"),
  mode: modeSchema
    .optional()
    .describe("With plan, the run only reads, and pauses with a plan. The component's choices must have it"),
  max_tokens: integerField(1, Number.MAX_SAFE_INTEGER)
    .optional()
    .describe("The most tokens that the run may use. The component's choices must allow it"),
  instructions: z
    .string()
    .max(MAX_INSTRUCTIONS_CHARACTERS)
    .optional()
    .describe("Added to the component's own. Its choices must allow it"),
};

export const choicesSchema = z
  .object({ ...choicesShape, max_tokens: z.int().optional().describe("The most tokens that the run may use") })
  .meta({ id: "RunChoices" });

/**
 * @example
 * const choices: RunChoices = { mode: "plan", effort: "high" };
 */
export type WireChoices = z.infer<typeof choicesSchema>;

export function choicesIn({ model, effort, mode, max_tokens: maxTokens, instructions }: WireChoices): RunChoices {
  const choices = Object.entries({ model, effort, mode, maxTokens, instructions });
  return Object.fromEntries(choices.filter(([, choice]) => choice !== undefined));
}

export function wireChoices({ maxTokens, ...choices }: RunChoices): WireChoices {
  return { ...choices, max_tokens: maxTokens };
}

export const offeredChoicesSchema = z
  .object({
    model: z.array(z.string()).optional().describe("The models that a run may name"),
    effort: z.array(effortSchema).optional().describe("The efforts that a run may name"),
    mode: z.array(modeSchema).optional().describe("The modes that a run may name"),
    max_tokens: z.boolean().optional().describe("Whether a run may set max_tokens"),
    instructions: z.boolean().optional().describe("Whether a run may add instructions"),
  })
  .meta({ id: "OfferedChoices" });

/**
 * @example
 * const models = (await client.agents())[0]?.choices?.model ?? [];
 */
export type WireOfferedChoices = z.infer<typeof offeredChoicesSchema>;

export function wireOfferedChoices({
  model,
  effort,
  mode,
  maxTokens,
  instructions,
}: OfferedChoices): WireOfferedChoices {
  return { model: model?.slice(), effort: effort?.slice(), mode: mode?.slice(), max_tokens: maxTokens, instructions };
}
