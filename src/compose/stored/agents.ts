import type { ComponentOptions } from "../../agents/agent-options.js";
import type { Component } from "../../agents/component.js";
import { ClaudeAgent } from "../../agents/harness/claude-agent.js";
import { CodexAgent } from "../../agents/harness/codex-agent.js";
import { Agent } from "../../agents/model/agent.js";
import type { ModelOption } from "../../agents/model/language-model.js";
import type { AgentOptions } from "../../agents/model/options.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import type { ApprovalRule } from "../../turn/approval-rule.js";
import { needsApproval } from "../../turn/approval-rule.js";
import { HostTools } from "../../turn/host-tools.js";
import type { AgentConfig, TeamConfig } from "../../wire/components-config.js";
import { Team } from "../team/team.js";
import { chosenAmong, narrowed, offeredBy, requireListed } from "./choices.js";
import { misfit } from "./fields.js";
import { isHarnessModel, type Registered, registered } from "./registry.js";

/** Each option is copied by name. Spreading a config would let a field that is added to its schema through unseen. */

export type Naming = Pick<ComponentOptions, "id" | "name" | "description">;
type ModelConfig = Omit<TeamConfig, "members" | "max_delegations">;
type HarnessConfig = Extract<AgentConfig, { harness: string }>;

const NO_TOOLS = new HostTools([], "");

function answering(config: ModelConfig | HarnessConfig, registry: Registered) {
  const tools = config.tools?.map((name, at) => registered(registry, "tools", name, `config.tools.${at}`));
  const { markdown, output_schema: outputSchema, model_retries: modelRetries } = config;
  return { tools, markdown, outputSchema, modelRetries };
}

function providerModel(registry: Registered, name: string, field: string): ModelOption {
  const model = registered(registry, "models", name, field);
  if (!isHarnessModel(model)) return model;
  const use = `Only an agent with harness: "${model.harness}" and a sandbox can use it`;
  throw misfit(field, `"${name}" is a harness. ${use}`);
}

function modelOptions(config: ModelConfig, registry: Registered): AgentOptions {
  const model = providerModel(registry, config.model, "config.model");
  const others = config.choices?.model?.map(
    (name, at) => [name, providerModel(registry, name, `config.choices.model.${at}`)] as const,
  );
  const settings = config.model_settings ?? {};
  return {
    ...answering(config, registry),
    model: others ? chosenAmong(new Map(others), model) : model,
    choices: config.choices && offeredBy(config.choices),
    instructions: config.instructions,
    requireApproval: config.require_approval,
    maxSteps: config.max_steps,
    history: { maxRuns: config.history?.max_runs },
    modelSettings: {
      ...{ temperature: settings.temperature, topP: settings.top_p, topK: settings.top_k, seed: settings.seed },
      ...{ presencePenalty: settings.presence_penalty, frequencyPenalty: settings.frequency_penalty },
      ...{ maxOutputTokens: settings.max_output_tokens, stopSequences: settings.stop_sequences },
    },
  };
}

function lower(field: string, asked: number | undefined, most: number | undefined): number | undefined {
  if (asked === undefined || most === undefined || asked <= most) return asked ?? most;
  throw misfit(`config.${field}`, `must be at most ${most}, which the operator set for this model`);
}

function either(fixed: ApprovalRule | undefined, asked: ApprovalRule | undefined): ApprovalRule | undefined {
  if (!fixed || !asked) return fixed || asked;
  return async (call, context) =>
    (await needsApproval(call, asked, NO_TOOLS, context)) || needsApproval(call, fixed, NO_TOOLS, context);
}

function harnessAgent(naming: Naming, config: HarnessConfig, registry: Registered): Component {
  const model = registered(registry, "models", config.model, "config.model");
  const wrongModel = misfit("config.model", `"${config.model}" is not registered for the harness "${config.harness}"`);
  if (!isHarnessModel(model)) throw wrongModel;
  const servers = (config.mcp_servers ?? []).map(
    (name, at) => [name, registered(registry, "mcpServers", name, `config.mcp_servers.${at}`)] as const,
  );
  const shared = {
    ...{ ...naming, ...answering(config, registry), harness: undefined },
    sandbox: registered(registry, "sandboxes", config.sandbox, "config.sandbox"),
    instructions: [model.instructions, config.instructions].filter(Boolean).join("\n\n") || undefined,
    mcpServers: servers.length > 0 ? { ...Object.fromEntries(servers), ...model.mcpServers } : model.mcpServers,
    requireApproval: either(model.requireApproval, config.require_approval),
    // A config's model_retries takes its place.
    modelOutageSeconds: config.model_retries === undefined ? model.modelOutageSeconds : undefined,
    maxTokens: lower("max_tokens", config.max_tokens, model.maxTokens),
    questions: config.questions ?? model.questions,
    choices: narrowed(config.choices, model.choices),
  };
  if (config.harness === "codex" && model.harness === "codex") {
    const { base_instructions: baseInstructions, reasoning_effort: reasoningEffort } = config;
    return new CodexAgent({ ...model, ...shared, baseInstructions, reasoningEffort });
  }
  if (config.harness !== "claude" || model.harness !== "claude") throw wrongModel;
  const { effort = model.effort, fallback_model: fallbackModel } = config;
  if (fallbackModel !== undefined) requireListed("config.fallback_model", fallbackModel, model.choices?.model);
  const disallowed = [...(model.disallowedTools ?? []), ...(config.disallowed_tools ?? [])];
  // To ClaudeAgent, an empty list of tools means none of its own.
  const tools = [...(shared.tools ?? []), ...(config.builtin_tools ?? [])];
  return new ClaudeAgent({
    ...{ ...model, ...shared, systemPrompt: config.system_prompt, effort },
    fallbackModel: fallbackModel ?? model.fallbackModel,
    tools: tools.length > 0 ? tools : undefined,
    disallowedTools: disallowed.length > 0 ? disallowed : undefined,
    maxTurns: lower("max_turns", config.max_turns, model.maxTurns),
    maxBudgetUsd: lower("max_budget_usd", config.max_budget_usd, model.maxBudgetUsd),
  });
}

export function buildAgent(naming: Naming, config: AgentConfig, registry: Registered): Component {
  if (config.harness) return harnessAgent(naming, config, registry);
  return new Agent({ ...naming, ...modelOptions(config, registry) });
}

export function buildTeam(naming: Naming, config: TeamConfig, members: Component[], registry: Registered): Component {
  return new Team({ ...naming, ...modelOptions(config, registry), members, maxDelegations: config.max_delegations });
}

/** A mistake in a harness's options is the operator's, so it is found when the server is made, not by a config. */
export function checkHarnessModels(registry: Registered): void {
  for (const [name, model] of Object.entries(registry.models)) {
    if (!isHarnessModel(model)) continue;
    let problem = "a harness needs a sandbox. Add one to registry.sandboxes.";
    const suits = (sandbox: string): boolean => {
      try {
        harnessAgent({ id: "check" }, { harness: model.harness, model: name, sandbox }, registry);
        return true;
      } catch (error) {
        problem = messageOf(error);
        return false;
      }
    };
    if (Object.keys(registry.sandboxes).some(suits)) continue;
    throw new TurnholdError("invalid_settings", `AgentServer: registry: models.${name}: ${problem}`);
  }
}
