import type { HookCallback, HookEvent, Options } from "@anthropic-ai/claude-agent-sdk";
import { isObject } from "../../core/json.js";
import type { ClaudeFiles } from "./config-files.js";

/** The user's hooks, and those that keep Claude Code's work inside its turn and, in a computer, in the workspace. */
export function withTurnHooks(
  own: Options["hooks"],
  files: ClaudeFiles | undefined,
  isOverBudget: (() => Promise<boolean>) | undefined,
): Options["hooks"] {
  const hooks = { ...own };
  const on = (event: HookEvent, hook: HookCallback, matcher?: string): void => {
    hooks[event] = [...(hooks[event] ?? []), { matcher, hooks: [hook] }];
  };

  // Subagents go to the background by default, where a pause for an approval would cut their work short.
  const placeSubagent: HookCallback = async (input) => {
    if (input.hook_event_name !== "PreToolUse" || !isObject(input.tool_input)) return {};
    const updatedInput: Record<string, unknown> = { ...input.tool_input, run_in_background: false };
    if (files) {
      updatedInput.isolation = undefined;
      updatedInput.subagent_type = files.inPlace.get(String(updatedInput.subagent_type)) ?? updatedInput.subagent_type;
    }
    return { hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput } };
  };
  on("PreToolUse", placeSubagent, "Agent");

  // For a subagent that a plugin brings, or that was written during this turn.
  const refuseWorktree = new Error(
    "This computer has no worktrees. Use a subagent without isolation, or do the work yourself.",
  );
  if (files) on("WorktreeCreate", () => Promise.reject(refuseWorktree));

  // A command can write to the filtered copies, and Claude Code would load them again at once.
  const keepSettings: HookCallback = async (input) =>
    input.hook_event_name === "ConfigChange" && input.source !== "skills" ? { decision: "block" } : {};
  if (files?.inert) on("ConfigChange", keepSettings);

  if (isOverBudget) on("PostToolBatch", async () => ((await isOverBudget()) ? { continue: false } : {}));
  return hooks;
}
