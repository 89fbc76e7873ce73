import { z } from "zod";
import { sharedSettingsSchema } from "../settings.js";
import { CLAUDE_EFFORTS } from "./efforts.js";

const name = z.string().min(1);
const names = z.array(name);
const effort = z.enum(CLAUDE_EFFORTS);

const subagent = z.strictObject({
  /** Tells the model when to use it. */
  description: name,
  /** Its system prompt. */
  prompt: name,
  /** Default: all that the agent has. */
  tools: names.optional(),
  disallowedTools: names.optional(),
  /** A model's id or alias, or `inherit`. */
  model: name.optional(),
  effort: effort.optional(),
  /** Those that it has read when it starts. */
  skills: names.optional(),
  maxTurns: z.int().positive().optional(),
});

export const claudeSettingsSchema = sharedSettingsSchema.extend({
  /** How hard the model thinks. Default: the model's own. */
  effort: effort.optional(),
  /** Takes over for the rest of a turn when the model is overloaded or unavailable. */
  fallbackModel: name.optional(),
  /** Subagents by name, besides Claude Code's own and those in `.claude/agents`. */
  agents: z.record(name, subagent).optional(),
  /** Replaces Claude Code's own system prompt. */
  systemPrompt: z.string().optional(),
  /** The built-in tools that the model is offered. Default: all. */
  tools: names.optional(),
  allowedTools: names.optional(),
  disallowedTools: names.optional(),
  /** Default: `bypassPermissions` in a sandbox, `default` on the host. */
  permissionMode: z.enum(["default", "acceptEdits", "bypassPermissions", "plan", "dontAsk", "auto"]).optional(),
  /** The most model round trips in one turn. */
  maxTurns: z.int().positive().optional(),
  /** The most that one turn may cost, by Claude Code's own estimate. */
  maxBudgetUsd: z.number().positive().optional(),
  /** The largest attached image or PDF that is put in the prompt. A larger one is read from disk. Default 4 MiB. */
  maxInlineBytes: z.int().min(0).optional(),
  /** How long a turn waits for a background command after the model has answered. Default 600. */
  backgroundWaitSeconds: z.number().min(0).max(86_400).optional(),
  /** Default: all three in a sandbox, none on the host. */
  settingSources: z.array(z.enum(["user", "project", "local"])).optional(),
  strictMcpConfig: z.boolean().optional(),
  skills: z.union([z.literal("all"), names]).optional(),
  /** Names the folder that Claude Code keeps the conversation in. Default: derived from the working directory. */
  projectKey: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .optional(),
});

/** What only a harness on the host can be given. */
export const claudeHostSchema = z.object({
  /** The Claude Agent SDK's own options. They win over the settings, except where the adapter relies on a value. */
  options: z.record(z.string(), z.unknown()).optional(),
  plugins: z.array(z.strictObject({ type: z.literal("local"), path: z.string().min(1) })).optional(),
});

export type ClaudeSettings = z.infer<typeof claudeSettingsSchema>;
export type ClaudeHostOptions = z.infer<typeof claudeHostSchema>;
