import type { Effort, OfferedChoices, RunChoices } from "../core/choices.js";
import { HARNESSES, type HarnessKind } from "../harness/definitions.js";

/** The flags of `run` and `chat` that are each run's own. */
export interface ChoiceFlags {
  plan?: boolean;
  effort?: Effort;
  instructions?: string;
  model?: string;
  maxTokens?: number;
}

/** Takes the choices out of the flags, so that a server is asked for them and need not have been started with them. */
export function splitChoices<Flags extends ChoiceFlags>(
  given: Flags,
): { choices: RunChoices; flags: Omit<Flags, keyof ChoiceFlags> } {
  const { plan, effort, instructions, model, maxTokens, ...flags } = given;
  return { choices: { mode: plan ? "plan" : undefined, effort, instructions, model, maxTokens }, flags };
}

/** What the CLI's own agents offer. A run's `maxTokens` can only lower the limit, and needs a sandbox's relay to count. */
export function offeredChoices(kind: HarnessKind, hasSandbox: boolean, models: string[] = []): OfferedChoices {
  return {
    mode: ["plan"],
    effort: HARNESSES[kind].effort.levels,
    instructions: true,
    ...(hasSandbox && { maxTokens: true }),
    ...(models.length > 1 && { model: models }),
  };
}
