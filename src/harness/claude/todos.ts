import { join } from "node:path";
import type { HookInput } from "@anthropic-ai/claude-agent-sdk";
import { isObject, parseObject, valueAt } from "../../core/json.js";
import type { Todo } from "../../core/turn.js";
import { namesIn, textIn } from "../config-files.js";

/** Claude Code offers either `TodoWrite`, whose call has the whole list, or these, which keep a file for each item. */
export const TASK_TOOLS = ["TaskCreate", "TaskUpdate", "TaskGet", "TaskList"];

export const CHANGES_TODOS = "TodoWrite|TaskCreate|TaskUpdate";

export interface TodoList {
  todos: Todo[];
  /** Subagents work on the main conversation's list, and not on one of their own. */
  isShared: boolean;
}

function todosIn(items: unknown, field: string): Todo[] {
  return (Array.isArray(items) ? items : []).filter(isObject).flatMap(({ [field]: text, status }) => {
    const isKnown = status === "pending" || status === "in_progress" || status === "completed";
    return typeof text === "string" && isKnown ? [{ text, status }] : [];
  });
}

/** The list as a call has just left it. `listId` is the name that the environment gives the list, if any. */
export function todosAfter(input: HookInput & { hook_event_name: "PostToolUse" }, listId?: string): TodoList {
  if (input.tool_name === "TodoWrite") {
    return { todos: todosIn(valueAt(input.tool_input, "todos"), "content"), isShared: false };
  }
  const dir = join(input.transcript_path, "../../../tasks", (listId || input.session_id).replace(/[^\w-]/g, "-"));
  const tasks = namesIn(dir)
    .filter((name) => /^\d+\.json$/.test(name))
    .sort((one, other) => Number.parseInt(one, 10) - Number.parseInt(other, 10))
    .map((name) => parseObject(textIn(join(dir, name)) ?? ""));
  return { todos: todosIn(tasks, "subject"), isShared: true };
}
