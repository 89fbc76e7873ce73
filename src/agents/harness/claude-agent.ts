import type { Tool, Toolkit } from "../../core/tool.js";
import { type ClaudeSettings, claudeHostSchema, claudeSettingsSchema } from "../../harness/claude/settings.js";
import { HarnessAgent } from "./harness-agent.js";
import { type HarnessAgentOptions, parseHarnessOptions } from "./options.js";

/**
 * @example
 * const options: ClaudeAgentOptions = { id: "coder", db, sandbox, maxTurns: 50, requireApproval: ["Bash"] };
 */
export interface ClaudeAgentOptions<Output = unknown>
  extends Omit<HarnessAgentOptions<Output>, "tools">,
    Omit<ClaudeSettings, "tools"> {
  /** Functions of yours that the model may call, and names, which limit Claude Code to those of its built-in tools. */
  tools?: readonly (Tool | Toolkit | string)[];
  /** Host only. Options of the Claude Agent SDK's `query`, applied over the typed settings. */
  options?: Record<string, unknown>;
  /** Host only. Plugins in folders of the host. */
  plugins?: { type: "local"; path: string }[];
}

/**
 * Claude Code, through the Claude Agent SDK.
 *
 * @example
 * const coder = new ClaudeAgent({ id: "coder", db, sandbox: new DockerSandbox() });
 * const run = await coder.run("Fix the failing test", { sessionId: "s1" });
 */
export class ClaudeAgent<Output = unknown> extends HarnessAgent<Output> {
  constructor(options: ClaudeAgentOptions<Output> = {}) {
    const parsed = parseHarnessOptions("ClaudeAgent", options, {
      settings: claudeSettingsSchema,
      native: claudeHostSchema,
    });
    super({ ...parsed, settings: { kind: "claude", ...parsed.settings } });
  }
}
