import { z } from "zod";
import type { ClaudeAgentOptions } from "../../agents/harness/claude-agent.js";
import type { CodexAgentOptions } from "../../agents/harness/codex-agent.js";
import { type ModelOption, modelOptionSchema } from "../../agents/model/language-model.js";
import { functionSchema, parse } from "../../core/parse.js";
import type { Tool, Toolkit } from "../../core/tool.js";
import { type SharedSettings, sharedSettingsSchema } from "../../harness/settings.js";
import { type Sandbox, sandboxSchema } from "../../sandbox/sandbox.js";
import { HostTools } from "../../turn/host-tools.js";
import type { StepContext } from "../workflow/steps.js";
import { misfit } from "./fields.js";

type StepFunction = (context: StepContext) => unknown;
type StepCondition = (context: StepContext) => boolean | Promise<boolean>;

/** What belongs to the stored component or its config, and so cannot be part of a model. */
const NOT_OF_A_MODEL = [
  ...["id", "name", "description", "db", "sandbox", "tools", "outputSchema", "onCommitted", "markdown"],
  ...["modelRetries", "systemPrompt", "baseInstructions", "reasoningEffort"],
] as const;

type OfAModel<Options> = Omit<Options, (typeof NOT_OF_A_MODEL)[number]>;

/** A harness and the options that the operator fixes for it. A config can lower its limits, and never lift them. */
export type HarnessModel =
  ({ harness: "claude" } & OfAModel<ClaudeAgentOptions>) | ({ harness: "codex" } & OfAModel<CodexAgentOptions>);

/**
 * All that a stored config can use, each under the name that the config gives. Whoever may write components can use
 * any of it. Every replica needs the same registry.
 *
 * @example
 * const registry: Registry = {
 *   models: { fast: google("gemini-3.8-flash"), claude: { harness: "claude", maxTokens: 2_000_000 } },
 *   sandboxes: { default: new DockerSandbox() },
 *   tools: { charts: new ChartTools() },
 * };
 */
export interface Registry {
  /** A model of an AI SDK provider, for agents and teams, or a harness, for harness agents. */
  models?: Record<string, ModelOption | HarnessModel>;
  tools?: Record<string, Tool | Toolkit>;
  sandboxes?: Record<string, Sandbox>;
  /** They run in the computer, or are called from it, so the agent can read their `env` and `headers`. */
  mcpServers?: SharedSettings["mcpServers"];
  /** A workflow's steps. `repeatable` is as on a step. */
  functions?: Record<string, StepFunction | { run: StepFunction; repeatable?: boolean }>;
  /** What a workflow's conditions and loops ask. */
  conditions?: Record<string, StepCondition>;
  /** What one user's components may take, with all their versions. An admin is not held to it. Default 64 MiB. */
  maxBytesPerUser?: number;
}

/** @internal */
export function isHarnessModel(model: unknown): model is HarnessModel {
  return typeof model === "object" && model !== null && "harness" in model;
}

const harnessModelSchema = z.looseObject({
  harness: z.enum(["claude", "codex"]),
  ...Object.fromEntries(NOT_OF_A_MODEL.map((name) => [name, z.undefined("cannot be set on a model").optional()])),
});

const modelSchema = z.custom<ModelOption | HarnessModel>().superRefine((model, context) => {
  const { error } = (isHarnessModel(model) ? harnessModelSchema : modelOptionSchema).safeParse(model);
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: "custom", path, message });
});

const byName = <Entry extends z.ZodType>(entry: Entry) => z.record(z.string().min(1).max(256), entry).default({});
const stepFunction = functionSchema<StepFunction>();

const registrySchema = z.strictObject({
  models: byName(modelSchema),
  tools: byName(z.custom<Tool | Toolkit>()),
  sandboxes: byName(sandboxSchema),
  mcpServers: sharedSettingsSchema.shape.mcpServers.default({}),
  functions: byName(
    z.union(
      [stepFunction, z.strictObject({ run: stepFunction, repeatable: z.boolean().optional() })],
      "must be a function, or { run, repeatable }",
    ),
  ),
  conditions: byName(functionSchema<StepCondition>()),
  maxBytesPerUser: z
    .int()
    .positive()
    .default(64 * 2 ** 20),
});

/** @internal */
export type Registered = { [Kind in keyof Registry]-?: NonNullable<Registry[Kind]> };

/** @internal */
export function parseRegistry(given: unknown): Registered {
  const registry = parse(registrySchema, given, "invalid_settings", "AgentServer: registry");
  for (const [name, tool] of Object.entries(registry.tools)) new HostTools([tool], `AgentServer: registry: ${name}`);
  return registry;
}

/** @internal `field` is where in the config the name stands. */
export function registered<Kind extends Exclude<keyof Registered, "maxBytesPerUser">>(
  registry: Registered,
  kind: Kind,
  name: string,
  field: string,
): Registered[Kind][string] {
  const entries = registry[kind] as Record<string, Registered[Kind][string]>;
  const entry = Object.hasOwn(entries, name) ? entries[name] : undefined;
  if (entry !== undefined) return entry;
  const known = Object.keys(entries).join(", ") || "none";
  throw misfit(field, `${JSON.stringify(name)} is not among the ${kind} that the operator registered (${known})`);
}
