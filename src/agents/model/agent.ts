import { Component } from "../component.js";
import type { RunnerOptions } from "../runner.js";
import type { Delegation } from "./calls.js";
import { loadSdk } from "./language-model.js";
import { ModelTurn } from "./model-turn.js";
import { type AgentOptions, type ModelSetup, parseModelOptions } from "./options.js";

/**
 * A model with instructions, tools and a session's history, on the same queue as the harness agents. It needs the `ai`
 * package, and takes the model of any of its providers.
 *
 * @example
 * const helper = new Agent({ id: "helper", db, model: google("gemini-3.8-flash"), tools: [refund] });
 * const run = await helper.run("Where is order 17?", { sessionId });
 */
export class Agent<Output = unknown> extends Component<Output, "agent"> {
  constructor(options: AgentOptions<Output>) {
    const setup = parseModelOptions(options, "Agent");
    super("agent", setup.base, modelRunnerOptions(setup));
  }
}

/** @internal Also for the leader of a team. */
export function modelRunnerOptions(setup: ModelSetup, delegation?: Delegation): RunnerOptions {
  const { model, choices } = setup;
  const named = typeof model === "object" && {
    model: model.modelId,
    modelProvider: model.provider.replace(/\..*/, ""),
  };
  return {
    info: { framework: "ai-sdk", ...named, choices, steerable: true },
    supports: { model: typeof model === "function", maxTokens: Number.POSITIVE_INFINITY, instructions: true },
    serial: false,
    // Until it calls a tool, a lost attempt has cost nothing but tokens.
    contained: true,
    execute: (attempt, output) => new ModelTurn(attempt, output, setup, delegation).run(),
    check: async () => void (await loadSdk()),
  };
}
