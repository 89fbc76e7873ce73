import type { ModelOption } from "../../agents/model/language-model.js";
import type { OfferedChoices } from "../../core/choices.js";
import type { ChoicesConfig } from "../../wire/components-config.js";
import { misfit } from "./fields.js";

/** What a stored component lets its runs choose. */

export function offeredBy({ model, effort, mode, max_tokens: maxTokens, instructions }: ChoicesConfig): OfferedChoices {
  return { model, effort, mode, maxTokens, instructions };
}

/** Refuses a value that the operator has not listed in a harness's own `choices`. */
export function requireListed(field: string, value: string, listed: readonly string[] = []): void {
  if (listed.includes(value)) return;
  const known = listed.join(", ") || "none";
  throw misfit(field, `${JSON.stringify(value)} is not among those that the operator lists for this model (${known})`);
}

/** A config can narrow the operator's choices for a harness, and never widen them. */
export function narrowed(
  asked: ChoicesConfig | undefined,
  allowed: OfferedChoices | undefined,
): OfferedChoices | undefined {
  if (!asked) return allowed;
  for (const name of ["model", "effort", "mode"] as const)
    for (const [at, value] of (asked[name] ?? []).entries())
      requireListed(`config.choices.${name}.${at}`, value, allowed?.[name]);
  const refusal = "is not among the choices that the operator lists for this model";
  if (asked.max_tokens && !allowed?.maxTokens) throw misfit("config.choices.max_tokens", refusal);
  if (asked.instructions && !allowed?.instructions) throw misfit("config.choices.instructions", refusal);
  return offeredBy(asked);
}

/** The model that a run names among these, or else the config's own. */
export function chosenAmong(models: ReadonlyMap<string, ModelOption>, own: ModelOption): ModelOption {
  // The name is the registry's, and means nothing to a function that is registered.
  return ({ model: name = "", ...context }) => {
    const model = models.get(name) ?? own;
    return typeof model === "function" ? model(context) : model;
  };
}
