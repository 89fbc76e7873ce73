import type { Json } from "../core/json.js";
import type { Todo } from "../core/turn.js";
import { objectsIn, textsIn } from "./dialect.js";

interface Call {
  tool: string;
  args: Json;
}

/** The numbers of the tasks that the history has made, and of those that it has deleted. */
function tasksIn(body: Json): { made: string[]; deleted: unknown[] } {
  const blocks = objectsIn(body.messages).flatMap(({ content }) => objectsIn(content));
  const results = blocks.flatMap(({ type, content }) => (type === "tool_result" ? textsIn(content) : []));
  const updates = objectsIn(blocks.filter(({ name }) => name === "TaskUpdate").map(({ input }) => input));
  return {
    made: results.flatMap((text) => /^Task #(\d+) created/.exec(text)?.[1] ?? []),
    deleted: updates.filter(({ status }) => status === "deleted").map(({ taskId }) => taskId),
  };
}

/** The calls that set Claude Code's to-do list, with whichever of its two sets of tools the request names. */
export function todoCalls(todos: readonly Todo[], body: Json): Call[] {
  // A tool that is loaded on demand is only listed in a message.
  if (!/("name":"|\\n)TaskCreate\b/.test(JSON.stringify(body))) {
    const items = todos.map(({ text, status }) => ({ content: text, status, activeForm: text }));
    return [{ tool: "TodoWrite", args: { todos: items } }];
  }
  const { made, deleted } = tasksIn(body);
  const kept = made.filter((id) => !deleted.includes(id));
  const update = (args: Json): Call => ({ tool: "TaskUpdate", args });
  const calls = todos.flatMap(({ text: subject, status }, index) => {
    const taskId = kept[index] ?? String(made.length + index - kept.length + 1);
    const change = update({ taskId, subject, status });
    return kept[index] ? [change] : [{ tool: "TaskCreate", args: { subject, description: subject } }, change];
  });
  calls.push(...kept.slice(todos.length).map((taskId) => update({ taskId, status: "deleted" })));
  return [...calls.map((call) => ({ ...call, extra: true })), { tool: "TaskList", args: {} }];
}
