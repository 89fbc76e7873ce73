import type { HookCallback, HookEvent, Options, UserPromptSubmitHookInput } from "@anthropic-ai/claude-agent-sdk";
import { isObject } from "../content.js";

function isUnprompted({ source, prompt }: UserPromptSubmitHookInput): boolean {
  return source ? source !== "user" && source !== "sdk" : prompt.startsWith("<task-notification>");
}

/** The user's hooks, and those that keep all of Claude Code's work inside the turn that asked for it. */
export function withTurnHooks(
  own: Options["hooks"],
  continuesTurn: boolean,
  isOverBudget: (() => Promise<boolean>) | undefined,
): Options["hooks"] {
  const hooks = { ...own };
  const on = (event: HookEvent, hook: HookCallback, matcher?: string): void => {
    hooks[event] = [...(hooks[event] ?? []), { matcher, hooks: [hook] }];
  };

  // News of a background task is welcome during a turn. After it, it would start a turn that nobody asked for.
  // Tracked here, since hooks run at once while messages wait for the turn's receiver.
  let isInTurn = continuesTurn;
  on("UserPromptSubmit", async (input) => {
    isInTurn ||= input.hook_event_name === "UserPromptSubmit" && !isUnprompted(input);
    return isInTurn ? {} : { decision: "block", reason: "The turn has ended." };
  });
  on("Stop", async () => {
    isInTurn = false;
    return {};
  });

  // Subagents go to the background by default, where the end of the turn would cut their work short.
  const inForeground: HookCallback = async (input) => {
    if (input.hook_event_name !== "PreToolUse" || !isObject(input.tool_input)) return {};
    const updatedInput = { ...input.tool_input, run_in_background: false };
    return { hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput } };
  };
  on("PreToolUse", inForeground, "Agent");

  if (isOverBudget) on("PostToolBatch", async () => ((await isOverBudget()) ? { continue: false } : {}));
  return hooks;
}
