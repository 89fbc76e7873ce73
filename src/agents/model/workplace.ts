import type { Workplace } from "../workplace.js";
import type { Delegation } from "./calls.js";
import { loadSdk } from "./language-model.js";
import { ModelTurn } from "./model-turn.js";
import type { ModelSetup } from "./options.js";

export function modelWorkplace(setup: ModelSetup, delegation?: Delegation): Workplace {
  const { model } = setup;
  return {
    framework: "ai-sdk",
    ...(typeof model === "object" && { model: model.modelId, modelProvider: model.provider.replace(/\..*/, "") }),
    sandboxed: false,
    serial: false,
    // Until it calls a tool, a lost attempt has cost nothing but tokens.
    contained: true,
    execute: (attempt, expectation) => new ModelTurn(attempt, expectation, setup, delegation).run(),
    check: async () => void (await loadSdk()),
  };
}
