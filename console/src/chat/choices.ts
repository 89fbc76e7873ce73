import type { OfferedChoices, RunChoices } from "../../../src/client/index.js";

/** What the server lets a caller choose for a run. */
export type Offered = OfferedChoices | undefined;

/** Those of a run's choices that the console offers. What is absent is left to the agent. */
export type Chosen = Pick<RunChoices, "model" | "effort" | "mode">;

const ifAmong = <Value>(value: Value | undefined, all: readonly Value[] | undefined): Value | undefined =>
  value !== undefined && all?.includes(value) ? value : undefined;

/** A message keeps the model and the effort of the turn before it until the user picks others. A plan is asked for anew. */
export function chosenFor(picked: Chosen | undefined, before: Chosen | undefined, offered: Offered): Chosen {
  const { model, effort, mode } = picked ?? { ...before, mode: undefined };
  return {
    model: ifAmong(model, offered?.model),
    effort: ifAmong(effort, offered?.effort),
    mode: ifAmong(mode, offered?.mode),
  };
}

/** A turn under way cannot take these up, so a message with them has to wait for its own. */
export function differsFrom(chosen: Chosen, running: Chosen | undefined, offered: Offered): boolean {
  const { model, effort } = chosenFor(undefined, running, offered);
  return chosen.mode !== undefined || chosen.model !== model || chosen.effort !== effort;
}
