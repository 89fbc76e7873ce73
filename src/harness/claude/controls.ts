import type {
  Query,
  SDKControlListPermissionRulesResponse,
  SDKSettingsParseError,
} from "@anthropic-ai/claude-agent-sdk";

/** The SDK's types describe these requests of Claude Code's control protocol, but leave out the methods that send them. */
export interface ClaudeControls extends Query {
  interrupt(options?: { cancelQueued: boolean }): ReturnType<Query["interrupt"]>;
  getSettings(): Promise<{ errors?: SDKSettingsParseError[] }>;
  /** `output` is the last 8 KiB. */
  getTaskOutput(taskId: string): Promise<{ output: string; total_bytes: number }>;
  listPermissionRules(): Promise<SDKControlListPermissionRulesResponse>;
}
