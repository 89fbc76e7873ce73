import { z } from "zod";

/** The harness settings that are plain JSON, and so can travel to a guest. */

const name = z.string().min(1);
const names = z.array(name);
const strings = z.record(z.string(), z.string());

const mcpServer = z.union([
  z.strictObject({
    type: z.literal("stdio").optional(),
    command: name,
    args: z.array(z.string()).optional(),
    env: strings.optional(),
  }),
  z.strictObject({ type: z.enum(["http", "sse"]).optional(), url: z.url(), headers: strings.optional() }),
]);

const shared = {
  model: name.optional(),
  /** MCP servers by name. In a sandbox they run, or are called from, inside the computer. */
  mcpServers: z.record(name, mcpServer).optional(),
  /** How often a model request that met a 429, a 5xx or a broken connection is sent again. Default 4. */
  modelRetries: z.int().min(0).max(20).optional(),
};

export const claudeSettingsSchema = z.strictObject({
  ...shared,
  /** Replaces Claude Code's own system prompt. */
  systemPrompt: z.string().optional(),
  /** Is added to the system prompt. */
  instructions: z.string().optional(),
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

export const codexSettingsSchema = z.strictObject({
  ...shared,
  /** Is added to Codex's own instructions. */
  instructions: z.string().optional(),
  /** Replaces Codex's own instructions. */
  baseInstructions: z.string().optional(),
  /** A provider defined in `config`. It bypasses the relay, so a sandbox needs `credentials: "direct"`. */
  modelProvider: name.optional(),
  reasoningEffort: z.enum(["minimal", "low", "medium", "high", "xhigh"]).optional(),
  serviceTier: name.optional(),
  /** Codex's own policy for commands. Default: `full-access` in a sandbox, `workspace-write` on the host. */
  sandboxMode: z.enum(["read-only", "workspace-write", "full-access"]).optional(),
  /** Who answers when a command needs more than `sandboxMode` gives. Default: nobody, so it is refused; with full access in a sandbox, it runs. */
  approvalMode: z.enum(["auto_review", "deny_all"]).optional(),
  /** Keys of Codex's config.toml. */
  config: z.record(z.string(), z.json()).optional(),
});

export type ClaudeSettings = z.infer<typeof claudeSettingsSchema>;
export type CodexSettings = z.infer<typeof codexSettingsSchema>;

export type HarnessSettings = ({ kind: "claude" } & ClaudeSettings) | ({ kind: "codex" } & CodexSettings);
export type HarnessKind = HarnessSettings["kind"];
