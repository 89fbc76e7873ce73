import type { Usage } from "../protocol/turn.js";
import { NO_USAGE } from "../protocol/usage.js";
import {
  type Conversation,
  type Dialect,
  deltasOf,
  type Json,
  newId,
  objectsIn,
  type Part,
  partsOf,
  stopOf,
  textsIn,
} from "./dialect.js";

/** OpenAI's Responses API. */

/** What Codex writes in the user's role. */
const INJECTED =
  /^(<\/?(attached_files?|environment_context|turn_aborted|user_instructions|subagent_notification|skill|image)[ >]|# AGENTS\.md instructions)/;

/** Codex's longest wait before it hands a running command back to the model. */
const MAX_YIELD_MS = 30_000;

const INCOMPLETE_REASONS = { end: undefined, length: "max_output_tokens", filter: "content_filter" };

/** Drops the header that Codex puts before a command's output, and keeps a failure's exit code as Claude Code does. */
function outputOf(text: string): string {
  const header = /^(?:Chunk ID: |Wall time: |Script completed\n)(?:.*\n){0,5}?Output:\n?/.exec(text)?.[0];
  if (!header || header.includes("Process running")) return text;
  const code = /exited with code (-?[1-9]\d*)/.exec(header)?.[1];
  return (code ? `Exit code ${code}\n` : "") + text.slice(header.length);
}

function read({ input }: Json): Conversation {
  const conversation: Conversation = { prompts: typeof input === "string" ? [input] : [], toolResults: [] };
  for (const item of objectsIn(input)) {
    if (item.type === "function_call_output" || item.type === "custom_tool_call_output") {
      conversation.toolResults.push(outputOf(textsIn(item.output).join("")));
    } else if (item.type === "agent_message" && textsIn(item.content)[0]?.startsWith("Message Type: NEW_TASK")) {
      // A subagent's prompt. The real API encrypts it; this one has passed it on as the script gave it.
      conversation.prompts.push(
        objectsIn(item.content)
          .map((part) => part.encrypted_content ?? "")
          .join(""),
      );
      conversation.toolResults = [];
    } else if (item.role === "user") {
      const texts = textsIn(item.content).filter((text) => !INJECTED.test(text));
      if (texts.length === 0) continue;
      conversation.prompts.push(texts.join("\n"));
      conversation.toolResults = [];
    }
  }
  return conversation;
}

/** An output item, empty and complete, and the events that fill it. */
interface Output {
  empty: Json;
  item: Json;
  filling: Json[];
}

function message(text: string): Output {
  const empty = { type: "message", id: newId("msg"), role: "assistant", status: "in_progress", content: [] };
  const part = { type: "output_text", text, annotations: [] };
  const at = { item_id: empty.id, content_index: 0 };
  return {
    empty,
    item: { ...empty, status: "completed", content: [part] },
    filling: [
      { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
      ...deltasOf(text).map((delta) => ({ type: "response.output_text.delta", ...at, delta })),
    ],
  };
}

function call(name: string, args: Json | string, namespace?: string): Output {
  const [type, prefix, field, value] =
    typeof args === "string"
      ? (["custom_tool_call", "ctc", "input", args] as const)
      : (["function_call", "fc", "arguments", JSON.stringify(args)] as const);
  const empty = {
    type,
    id: newId(prefix),
    call_id: newId("call"),
    name,
    namespace,
    status: "in_progress",
    [field]: "",
  };
  return {
    empty,
    item: { ...empty, status: "completed", [field]: value },
    filling: [{ type: `response.${type}_${field}.delta`, item_id: empty.id, delta: value }],
  };
}

function reasoning(text: string): Output {
  const empty = { type: "reasoning", id: newId("rs"), summary: [] };
  const at = { item_id: empty.id, summary_index: 0 };
  const part = { type: "summary_text", text };
  return {
    empty,
    item: { ...empty, summary: [part], encrypted_content: newId("sig") },
    filling: [
      { type: "response.reasoning_summary_part.added", ...at, part: { ...part, text: "" } },
      { type: "response.reasoning_summary_text.delta", ...at, delta: text },
      { type: "response.reasoning_summary_part.done", ...at, part },
    ],
  };
}

/** Codex puts an MCP server's tools in a namespace, or, for some models, names them only in the description of `exec`. */
function mcpToolMeantBy(given: string, body: Json): { name: string; namespace: string } | undefined {
  const offered = [body, ...objectsIn(body.input)].flatMap(({ tools }) => objectsIn(tools));
  if (offered.some(({ name }) => name === given)) return undefined;
  const known = offered.flatMap((group) =>
    [group, ...objectsIn(group.tools)].flatMap(({ name, description }) =>
      name === "exec" ? (String(description).match(/\bmcp__\w+/g) ?? []) : `${group.name}__${name}`,
    ),
  );
  const name = given.replaceAll("-", "_");
  const full = known.find((candidate) => candidate.startsWith("mcp__") && candidate.endsWith(`__${name}`));
  return full ? { name, namespace: full.slice(0, -name.length - 2) } : undefined;
}

function outputFor(answer: Part, body: Json): Output {
  if (objectsIn(body.input).at(-1)?.type === "compaction_trigger") {
    const item = { type: "compaction", id: newId("cmp"), encrypted_content: "[scripted] summary" };
    return { empty: item, item, filling: [] };
  }
  if ("text" in answer) return message(answer.text);
  if ("output" in answer) return message(JSON.stringify(answer.output));
  if ("tool" in answer) {
    const mcp = answer.namespace ? undefined : mcpToolMeantBy(answer.tool, body);
    return call(mcp?.name ?? answer.tool, answer.args, mcp?.namespace ?? answer.namespace);
  }
  const args = { cmd: answer.shell, yield_time_ms: MAX_YIELD_MS };
  if (!answer.viaExec) return call("exec_command", args);
  const pragma = `// @exec: {"yield_time_ms": ${2 * MAX_YIELD_MS}}`;
  return call("exec", `${pragma}\ntext((await tools.exec_command(${JSON.stringify(args)})).output);`);
}

function wireUsage(usage: Usage): Json {
  return {
    input_tokens: usage.inputTokens,
    input_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
    output_tokens: usage.outputTokens,
    output_tokens_details: { reasoning_tokens: Math.floor(usage.outputTokens / 3) },
    total_tokens: usage.inputTokens + usage.outputTokens,
  };
}

export const responses: Dialect = {
  api: "responses",
  serves: (pathname) => pathname.endsWith("/responses"),
  streams: ({ body }) => body.stream === true,
  read,

  render(answer, body, usage) {
    const outputs = partsOf(answer).map((part) => outputFor(part, body));
    if (answer.reasoning) outputs.unshift(reasoning(answer.reasoning));
    const events = outputs.flatMap(({ empty, item, filling }, index) =>
      [
        { type: "response.output_item.added", item: empty },
        ...filling,
        { type: "response.output_item.done", item },
      ].map((event) => ({ ...event, output_index: index })),
    );
    const response = {
      id: newId("resp"),
      object: "response",
      created_at: Math.floor(Date.now() / 1000),
      model: body.model,
    };
    const reason = INCOMPLETE_REASONS[stopOf(answer)];
    const whole = {
      ...response,
      status: reason ? "incomplete" : "completed",
      incomplete_details: reason && { reason },
      output: outputs.map(({ item }) => item),
      usage: wireUsage(usage),
    };
    return {
      whole,
      opening: [
        { type: "response.created", response: { ...response, status: "in_progress", output: [] } },
        ...events.slice(0, -1),
      ],
      closing: [...events.slice(-1), { type: `response.${whole.status}`, response: whole }],
      usage,
      openingUsage: NO_USAGE,
    };
  },

  error: (status, message) => ({
    error: { message, type: status >= 500 ? "server_error" : "invalid_request_error", param: null, code: null },
  }),
};
