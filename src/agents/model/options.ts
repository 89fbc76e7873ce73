import { z } from "zod";
import type { OfferedChoices } from "../../core/choices.js";
import { TurnholdError } from "../../core/errors.js";
import { BOTH_RETRY_OPTIONS, outageSecondsSchema } from "../../core/model-outage.js";
import { parse } from "../../core/parse.js";
import type { Tool, Toolkit } from "../../core/tool.js";
import type { ApprovalRule } from "../../turn/approval-rule.js";
import { HostTools } from "../../turn/host-tools.js";
import {
  type AgentSettings,
  agentOptionsSchema,
  approvalRuleSchema,
  type ExternalAgentOptions,
} from "../agent-options.js";
import { offeredChoicesSchema } from "../choices.js";
import { type ModelOption, modelOptionSchema } from "./language-model.js";

/**
 * @example
 * const options: AgentOptions = { id: "writer", db, model, instructions: "Be brief.", history: { maxRuns: 5 } };
 */
export interface AgentOptions<Output = unknown> extends Omit<ExternalAgentOptions<Output>, "requireNativeResume"> {
  /** A model of any AI SDK provider, or a function of the run that returns one. Never a bare name. */
  model: ModelOption;
  /** The system prompt. It is not stored, so a change applies to sessions that have begun. */
  instructions?: string;
  /** Asks for answers in Markdown. */
  markdown?: boolean;
  /** Functions that the model may call. They run in this process. */
  tools?: readonly (Tool | Toolkit)[];
  /** The calls that pause the run until someone answers, besides those that a tool's own `requireApproval` picks. */
  requireApproval?: ApprovalRule;
  /** What a caller over HTTP may choose for a run. `model` needs a model function, which reads `context.model`. */
  choices?: Pick<OfferedChoices, "model" | "maxTokens" | "instructions">;
  /** How much of its session the model is shown. Defaults: the latest 20 completed runs, within 400,000 bytes of text. */
  history?: { maxRuns?: number; maxBytes?: number };
  /** The most replies that the model may give in a run. Past it the run fails with `limit_reached`. Default 25. */
  maxSteps?: number;
  /** How long a request is repeated after a 429, a 5xx or no answer. Default 900. */
  modelOutageSeconds?: number;
  /** Repeats it this many times instead. */
  modelRetries?: number;
  modelSettings?: {
    maxOutputTokens?: number;
    temperature?: number;
    topP?: number;
    topK?: number;
    presencePenalty?: number;
    frequencyPenalty?: number;
    stopSequences?: string[];
    seed?: number;
  };
  /** The AI SDK's `providerOptions`, such as `{ anthropic: { thinking: { type: "adaptive" } } }`. */
  providerOptions?: Record<string, Record<string, unknown>>;
}

const ownSchema = z.object({
  instructions: z.string().optional(),
  markdown: z.boolean().default(false),
  history: z
    .strictObject({
      maxRuns: z.int().min(0).max(10_000).default(20),
      maxBytes: z
        .int()
        .min(0)
        .max(64 * 2 ** 20)
        .default(400_000),
    })
    .prefault({}),
  maxSteps: z.int().min(1).max(1000).default(25),
  modelOutageSeconds: outageSecondsSchema,
  modelRetries: z.int().min(0).max(20).optional(),
  modelSettings: z
    .strictObject({
      maxOutputTokens: z.int().positive(),
      temperature: z.number().min(0),
      topP: z.number().min(0).max(1),
      topK: z.int().positive(),
      presencePenalty: z.number(),
      frequencyPenalty: z.number(),
      stopSequences: z.array(z.string().min(1)),
      seed: z.int(),
    })
    .partial()
    .optional(),
  model: modelOptionSchema,
  tools: z.array(z.custom<Tool | Toolkit>()).default([]),
  requireApproval: approvalRuleSchema,
  choices: offeredChoicesSchema,
  providerOptions: z.record(z.string(), z.record(z.string(), z.json().optional())).default({}),
});

/** @internal */
export interface ModelSetup extends Omit<z.output<typeof ownSchema>, "tools"> {
  base: AgentSettings;
  tools: HostTools;
  /** Has an entry once a model that is the same for all runs has answered. */
  knownOrigins: Set<string>;
}

/** @internal */
export function parseModelOptions(options: unknown, subject: string): ModelSetup {
  const { tools, ...own } = parse(ownSchema, options, "invalid_settings", subject);
  for (const [name, value] of Object.entries(Object(options))) {
    if (value === undefined || name in ownSchema.shape || name in agentOptionsSchema.shape) continue;
    const remedy =
      name === "sandbox"
        ? "Its tools run in this process. For a computer, use ClaudeAgent or CodexAgent."
        : "Check the name in docs/model-agents.md.";
    throw new TurnholdError("invalid_settings", `${subject} has no option "${name}". ${remedy}`);
  }
  if (own.modelRetries !== undefined && Object(options).modelOutageSeconds !== undefined)
    throw new TurnholdError("invalid_settings", `${subject}: ${BOTH_RETRY_OPTIONS}`);
  const base = parse(agentOptionsSchema, options, "invalid_settings", subject);
  return { ...own, base, tools: new HostTools(tools, subject), knownOrigins: new Set() };
}
