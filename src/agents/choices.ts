import * as z from "zod";
import {
  EFFORTS,
  type Effort,
  MAX_INSTRUCTIONS_CHARACTERS,
  type OfferedChoices,
  type RunChoices,
} from "../core/choices.js";
import { TurnholdError } from "../core/errors.js";

/** @internal What a component's runs can do otherwise than it does. */
export interface SupportedChoices {
  model?: boolean;
  effort?: readonly Effort[];
  mode?: boolean;
  /** The most that a run may ask for. */
  maxTokens?: number | undefined;
  instructions?: boolean;
}

/** It ends up on a command line, and in a header. */
const modelSchema = z.string().regex(/^\w[!-~]{0,255}$/, "must be a model's name");

/** @internal */
export const runChoicesShape = {
  model: modelSchema.optional(),
  effort: z.enum(EFFORTS).optional(),
  mode: z.literal("plan").optional(),
  maxTokens: z.int().positive().optional(),
  instructions: z.string().max(MAX_INSTRUCTIONS_CHARACTERS).optional(),
};

/** @internal An agent's `choices` option. Put it in the runner's `info`, which checks it against `supports`. */
export const offeredChoicesSchema = z
  .strictObject({
    model: z.array(modelSchema).min(1),
    effort: z.array(z.enum(EFFORTS)).min(1),
    mode: z.array(z.literal("plan")).min(1),
    maxTokens: z.boolean(),
    instructions: z.boolean(),
  })
  .partial()
  .optional();

const NAMES = ["model", "effort", "mode", "maxTokens", "instructions"] as const;

const NEEDS: Record<keyof RunChoices, string> = {
  model: "a coding agent, or an Agent or Team whose model is a function",
  effort: "a coding agent",
  mode: "a coding agent",
  maxTokens: "an agent with a sandbox and the relay, an Agent or a Team",
  instructions: "a coding agent, an Agent or a Team",
};

function faultIn(choices: RunChoices, id: string, supports: SupportedChoices): string | undefined {
  const name = NAMES.find((it) => choices[it] !== undefined && !supports[it]);
  if (name) return `${name} needs ${NEEDS[name]}, which "${id}" is not.`;
  const { effort, maxTokens = 0 } = choices;
  if (effort && !supports.effort?.includes(effort))
    return `The effort of "${id}" can be ${supports.effort?.join(", ")}.`;
  const most = supports.maxTokens ?? 0;
  return maxTokens > most ? `maxTokens can be at most ${most}, the limit of "${id}".` : undefined;
}

/** @internal Refuses an offer that the component could not keep. */
export function checkOffer(offered: OfferedChoices = {}, id: string, supports: SupportedChoices = {}): void {
  const { model, effort = [undefined], mode, maxTokens, instructions } = offered;
  for (const level of effort) {
    const sample = { model: model?.[0], effort: level, mode: mode?.[0] };
    const amounts = { maxTokens: maxTokens ? 1 : undefined, instructions: instructions ? "" : undefined };
    const fault = faultIn({ ...sample, ...amounts }, id, supports);
    if (fault) throw new TurnholdError("invalid_settings", `choices: ${fault}`);
  }
}

function isListed(name: keyof RunChoices, choices: RunChoices, offered: OfferedChoices): boolean {
  const listed = offered[name];
  return listed === true || (Array.isArray(listed) && listed.includes(choices[name]));
}

/** @internal Of another run's choices, those that a caller over HTTP could make, and those that only hold a run back. */
export function stillOffered(choices: RunChoices | undefined, offered: OfferedChoices = {}): RunChoices | undefined {
  if (!choices) return undefined;
  const names = NAMES.filter((name) => name === "mode" || name === "maxTokens" || isListed(name, choices, offered));
  return Object.fromEntries(names.map((name) => [name, choices[name]]));
}

function refuseUnlisted(choices: RunChoices, id: string, offered: OfferedChoices): void {
  for (const name of NAMES) {
    const listed = offered[name];
    if (choices[name] === undefined || isListed(name, choices, offered)) continue;
    throw new TurnholdError(
      "invalid_request",
      Array.isArray(listed)
        ? `The ${name} of a run of "${id}" can be ${listed.join(", ")}.`
        : `A run of "${id}" cannot choose its ${name}. Leave it out, or have the operator list it in choices.`,
    );
  }
}

/** @internal What a run has chosen, if anything. `offered` binds a caller over HTTP. */
export function chosenIn(
  given: RunChoices,
  {
    id,
    supports = {},
    offered,
  }: { id: string; supports?: SupportedChoices | undefined; offered?: OfferedChoices | undefined },
): RunChoices | undefined {
  const entries = NAMES.map((name) => [name, given[name]]).filter(([, value]) => value);
  const choices: RunChoices = Object.fromEntries(entries);
  if (offered) refuseUnlisted(choices, id, offered);
  const fault = faultIn(choices, id, supports);
  if (fault) throw new TurnholdError("invalid_request", fault);
  return entries.length > 0 ? choices : undefined;
}
