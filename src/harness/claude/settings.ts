import { z } from "zod";
import { sharedSettingsSchema } from "../settings.js";

const names = z.array(z.string().min(1));

export const claudeSettingsSchema = sharedSettingsSchema.extend({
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
