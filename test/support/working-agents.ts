import { pauseLive } from "../../src/queue/live-pause.js";
import { functionAgent } from "./agents.js";

const optionsOf = (...labels) => labels.map((label) => ({ label }));

export const QUESTIONS = [
  {
    id: "db",
    text: "Which one?",
    header: "Store",
    options: optionsOf("Postgres", "SQLite"),
    multiple: false,
    freeText: true,
  },
  { id: "os", text: "Where?", options: optionsOf("Linux", "macOS"), multiple: true, freeText: false },
];

/** Asks `QUESTIONS` as a harness on the host does, and answers with what it was told. "both" also waits for an approval. */
export const askingAgent = (options = {}) =>
  functionAgent({ id: "asker", ...options }, async ({ prompt, emit, attempt }) => {
    const call = { id: "ask", name: "request_user_input", args: { own: "form" } };
    await emit({ type: "toolStarted", ...call });
    const others = prompt === "both" ? [{ id: "call", name: "deploy", args: {} }] : [];
    const [{ answers, note }] = await pauseLive(attempt, [{ ...call, questions: QUESTIONS }, ...others]);
    await emit({ type: "toolCompleted", id: call.id, result: "Told", isError: !answers });
    return { content: answers ? `${answers.db} on ${answers.os}` : `Declined: ${note}` };
  });

const USAGE = { inputTokens: 3, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };
export const TODOS = [{ text: "Build", status: "in_progress" }];

/** Reports one of each kind of detail, some of it by a subagent. */
export const detailedAgent = (options = {}) =>
  functionAgent({ id: "detailed", ...options }, async ({ emit }) => {
    const parentCallId = "task";
    for (const event of [
      { type: "reasoning", text: "Let me " },
      { type: "reasoning", text: "think" },
      { type: "todos", todos: [{ text: "Build", status: "pending" }] },
      { type: "toolStarted", id: "task", name: "Task", args: {} },
      { type: "usage", usage: USAGE },
      { type: "reasoning", text: "Hm", parentCallId },
      { type: "toolStarted", id: "make", name: "Bash", args: {}, parentCallId },
      { type: "toolOutput", id: "make", output: "one " },
      { type: "toolOutput", id: "make", output: "two" },
      { type: "toolCompleted", id: "make", result: "one two three", isError: false },
      { type: "subagentText", text: "Built", parentCallId },
      { type: "toolCompleted", id: "task", result: "Reported", isError: false },
      { type: "compaction", stage: "started" },
      { type: "compaction", stage: "completed" },
      { type: "text", text: "Do" },
      { type: "todos", todos: TODOS },
      { type: "usage", usage: USAGE },
      { type: "text", text: "ne" },
    ])
      await emit(event);
    return { content: "Done" };
  });
