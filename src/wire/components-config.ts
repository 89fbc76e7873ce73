import { z } from "zod";
import { EFFORTS } from "../core/choices.js";
import { idSchema } from "../core/ids.js";
import { COMPONENT_TYPES, type ComponentType } from "../core/run.js";
import { objectOfAtMost, versionSchema } from "./components.js";

/** All that a stored config may say. It is an allow-list: an option of the library is not here until it is known safe. */

const MAX_MEMBERS = 16;

const REGISTERED = "is the operator's to set, in the server's registry";
const ON_HOST = "would reach the host, and a stored agent always has a sandbox";

/** For the fields that people will try, since the library or AgentOS has them. */
const REASONS = new Map(
  Object.entries({
    [REGISTERED]:
      "api_key base_url credentials relay config model_provider provider_options service_tier setting_sources " +
      "strict_mcp_config skills project_key checkpoints workspaces secrets services service_tools warm_computer_seconds image network env command",
    [ON_HOST]: "cwd plugins options codex_bin thread_options turn_options client_options keep_uploads",
    "belongs to the component, not to its config": "id name description",
  }).flatMap(([reason, fields]) => fields.split(" ").map((field) => [field, reason] as const)),
);

export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const unknown = `is not a field. The fields are: ${Object.keys(shape).join(", ")}`;
  return z.strictObject(shape, {
    error: (issue) => (issue.code === "unrecognized_keys" ? (REASONS.get(issue.keys[0] ?? "") ?? unknown) : undefined),
  });
}

export const registered = z.string("must be a name from the server's registry").min(1).max(256);
const registeredList = z.array(registered, "must be a list of names from the server's registry").max(64).optional();
const toolNames = z
  .array(z.string().regex(/^[\w*][\w*.-]{0,127}$/, "must be a tool's name"))
  .max(64)
  .optional();
const count = (min: number, max: number): z.ZodOptional<z.ZodInt> => z.int().min(min).max(max).optional();

export const outputSchemaField = objectOfAtMost(32 * 1024).optional();

const choosing = {
  model: z.array(registered).min(1).max(64).optional(),
  max_tokens: z.boolean().optional(),
  instructions: z.boolean().optional(),
};

const harnessChoicesSchema = fields({
  ...choosing,
  effort: z.array(z.enum(EFFORTS)).min(1).max(EFFORTS.length).optional(),
  mode: z.array(z.literal("plan")).length(1).optional(),
});

const answering = {
  model: registered,
  instructions: z.string().optional(),
  markdown: z.boolean().optional(),
  tools: registeredList,
  require_approval: z.union([z.boolean(), toolNames.unwrap()], "must be true, or a list of tool names").optional(),
  output_schema: outputSchemaField,
  model_retries: count(0, 10),
};

const onModel = {
  ...answering,
  choices: fields(choosing).optional(),
  max_steps: count(1, 100),
  history: fields({ max_runs: count(0, 1000) }).optional(),
  model_settings: fields({
    temperature: z.number().min(0).max(2).optional(),
    top_p: z.number().min(0).max(1).optional(),
    top_k: count(1, 1_000_000),
    max_output_tokens: count(1, 1_000_000),
    seed: z.int().optional(),
    stop_sequences: z.array(z.string().min(1)).max(16).optional(),
    presence_penalty: z.number().min(-2).max(2).optional(),
    frequency_penalty: z.number().min(-2).max(2).optional(),
  }).optional(),
};

const inSandbox = {
  ...answering,
  sandbox: z.string("must name a sandbox from the server's registry: a stored agent never runs on the host").min(1),
  mcp_servers: registeredList,
  max_tokens: count(1, Number.MAX_SAFE_INTEGER),
  questions: z.boolean().optional(),
  choices: harnessChoicesSchema.optional(),
};

export const agentConfigSchema = z.discriminatedUnion(
  "harness",
  [
    fields({ harness: z.undefined().optional(), ...onModel }),
    fields({
      harness: z.literal("claude"),
      ...inSandbox,
      system_prompt: z.string().optional(),
      builtin_tools: toolNames.unwrap().min(1).optional(),
      disallowed_tools: toolNames,
      effort: z.enum(["low", "medium", "high", "xhigh", "max"]).optional(),
      fallback_model: z.string().min(1).max(256).optional(),
      max_turns: count(1, 10_000),
      max_budget_usd: z.number().positive().optional(),
    }),
    fields({
      harness: z.literal("codex"),
      ...inSandbox,
      base_instructions: z.string().optional(),
      reasoning_effort: z.enum(["minimal", "low", "medium", "high", "xhigh"]).optional(),
    }),
  ],
  'must be "claude" or "codex", or absent for an agent that is a model with tools',
);

export const referring = {
  agent_id: idSchema.optional(),
  team_id: idSchema.optional(),
  workflow_id: idSchema.optional(),
  version: versionSchema.optional(),
};

const memberSchema = fields(referring).refine(
  (member) => COMPONENT_TYPES.filter((type) => member[`${type}_id`] !== undefined).length === 1,
  "needs one of agent_id, team_id and workflow_id",
);

export const teamConfigSchema = fields({
  ...onModel,
  members: z.array(memberSchema).min(1).max(MAX_MEMBERS),
  max_delegations: z.int().min(1).max(100).default(25),
});

export type AgentConfig = z.output<typeof agentConfigSchema>;
export type ChoicesConfig = z.output<typeof harnessChoicesSchema>;
export type TeamConfig = z.output<typeof teamConfigSchema>;

/** One component's mention of another. */
export interface Reference {
  type: ComponentType;
  id: string;
  version: number | undefined;
}

export function referenceIn(given: z.output<z.ZodObject<typeof referring>>): Reference | undefined {
  const type = COMPONENT_TYPES.find((it) => given[`${it}_id`] !== undefined);
  return type && { type, id: given[`${type}_id`] as string, version: given.version };
}
