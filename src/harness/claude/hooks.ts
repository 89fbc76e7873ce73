import type { HookCallback, HookEvent, Options } from "@anthropic-ai/claude-agent-sdk";
import { isObject } from "../../core/json.js";
import { ANSWER_TIMEOUT_SECONDS } from "../host-calls.js";
import type { ClaudeFiles } from "./config-files.js";
import { CHANGES_TODOS, type TodoList, todosAfter } from "./todos.js";

export interface TurnHooks {
  files: ClaudeFiles | undefined;
  readOnly: boolean;
  isOverBudget: (() => Promise<boolean>) | undefined;
  /** Is called before each request to the model. */
  atStep: HookCallback;
  /** Gets, by call, the to-do list that it left. */
  todos: Map<string, TodoList>;
}

/** The user's hooks, and those that keep Claude Code's work inside its turn and, in a computer, in the workspace. */
export function withTurnHooks(
  { hooks: own, env }: Options,
  { files, readOnly, isOverBudget, atStep, todos }: TurnHooks,
): Options["hooks"] {
  const hooks = { ...own };
  const on = (event: HookEvent, hook: HookCallback, matcher?: string): void => {
    hooks[event] = [...(hooks[event] ?? []), { matcher, hooks: [hook], timeout: ANSWER_TIMEOUT_SECONDS }];
  };

  // Subagents go to the background by default, where a pause for an approval would cut their work short.
  const placeSubagent: HookCallback = async (input) => {
    if (input.hook_event_name !== "PreToolUse" || !isObject(input.tool_input)) return {};
    const updatedInput: Record<string, unknown> = { ...input.tool_input, run_in_background: false };
    if (files || readOnly) updatedInput.isolation = undefined;
    if (files) {
      updatedInput.subagent_type = files.inPlace.get(String(updatedInput.subagent_type)) ?? updatedInput.subagent_type;
    }
    return { hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput } };
  };
  on("PreToolUse", placeSubagent, "Agent");

  // For a subagent that a plugin brings, or that was written during this turn.
  const refuseWorktree = new Error(
    "No worktree can be made here. Use a subagent without isolation, or do the work yourself.",
  );
  if (files || readOnly) on("WorktreeCreate", () => Promise.reject(refuseWorktree));

  // A command can write to the filtered copies, and Claude Code would load them again at once.
  const keepSettings: HookCallback = async (input) =>
    input.hook_event_name === "ConfigChange" && input.source !== "skills" ? { decision: "block" } : {};
  if (files?.inert) on("ConfigChange", keepSettings);

  const noteTodos: HookCallback = async (input) => {
    if (input.hook_event_name !== "PostToolUse") return {};
    todos.set(input.tool_use_id, todosAfter(input, env?.CLAUDE_CODE_TASK_LIST_ID));
    return {};
  };
  on("PostToolUse", noteTodos, CHANGES_TODOS);

  on("UserPromptSubmit", atStep);
  on("PostToolBatch", async (...args) => ((await isOverBudget?.()) ? { continue: false } : atStep(...args)));
  return hooks;
}
