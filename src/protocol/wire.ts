import type { Run, RunMetadata, ToolCall } from "./run.js";
import type { Usage } from "./turn.js";

/** The one place where TypeScript's camelCase becomes AgentOS's snake_case. Absent fields are left out, as there. */

type Wire = Record<string, unknown>;

const epochSeconds = (time: Date): number => Math.floor(time.getTime() / 1000);

function snakeKeys(object: object | undefined): Wire | undefined {
  const snake = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return object && Object.fromEntries(Object.entries(object).map(([key, value]) => [snake(key), value]));
}

/** The caller's own keys stay as they were given. */
function wireMetadata({ sandbox, conversation, ...rest }: RunMetadata): Wire {
  return { ...rest, sandbox: snakeKeys(sandbox), conversation: snakeKeys(conversation) };
}

function wireMetrics(usage: Usage, { startedAt, finishedAt }: Run): Wire {
  const duration = startedAt && finishedAt && (finishedAt.getTime() - startedAt.getTime()) / 1000;
  return { ...snakeKeys(usage), total_tokens: usage.inputTokens + usage.outputTokens, duration };
}

function wireTool({ id, name, args, result, isError }: ToolCall): Wire {
  return {
    tool_call_id: id,
    tool_name: name,
    tool_args: args,
    tool_call_error: isError ?? null,
    result: result ?? null,
  };
}

function wireMessages(run: Run): Wire[] {
  const messages = [
    { role: "user", content: run.input },
    ...run.tools.flatMap(({ id, name, args, result }) => [
      {
        role: "assistant",
        tool_calls: [{ id, type: "function", function: { name, arguments: JSON.stringify(args) } }],
      },
      { role: "tool", tool_call_id: id, content: result ?? "" },
    ]),
    ...(run.status === "COMPLETED" ? [{ role: "assistant", content: run.content }] : []),
  ];
  const shared = { created_at: epochSeconds(run.createdAt), from_history: false, stop_after_tool_call: false };
  return messages.map((message, index) => ({ id: `${run.runId}-${index}`, ...message, ...shared }));
}

export function wireRun(run: Run, agentName: string): Wire {
  return {
    run_id: run.runId,
    agent_id: run.agentId,
    agent_name: agentName,
    session_id: run.sessionId,
    user_id: run.userId,
    status: run.status,
    content: run.error?.message ?? run.output ?? (run.status === "PENDING" ? undefined : run.content),
    content_type: run.output === undefined ? "str" : "dict",
    error_type: run.error?.code,
    cancellation_stage: run.cancellationStage,
    created_at: epochSeconds(run.createdAt),
    input: { input_content: run.input },
    messages: wireMessages(run),
    tools: run.tools.map(wireTool),
    metrics: wireMetrics(run.usage, run),
    metadata: wireMetadata(run.metadata),
    model: run.model,
    queue_attempt: run.attempts,
  };
}
