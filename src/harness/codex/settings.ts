import { z } from "zod";
import { sharedSettingsSchema } from "../settings.js";

const name = z.string().min(1);
const parameters = z.record(z.string(), z.unknown()).optional();

export const codexSettingsSchema = sharedSettingsSchema.extend({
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

/** What only a harness on the host can be given. */
export const codexHostSchema = z.object({
  /** Another Codex binary than the pinned one. */
  codexBin: name.optional(),
  /** Codex keeps no transcript, so the conversation lasts only as long as the process. */
  ephemeral: z.boolean().optional(),
  threadOptions: parameters,
  turnOptions: parameters,
  clientOptions: parameters,
});

export type CodexSettings = z.infer<typeof codexSettingsSchema>;
export type CodexHostOptions = z.infer<typeof codexHostSchema>;
