import type { Usage } from "../protocol/turn.js";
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

/** Anthropic's Messages API. */

const REMINDER = /\s*<system-reminder>[\s\S]*?<\/system-reminder>\s*/g;
/** What Claude Code writes in the user's role. */
const INJECTED =
  /^(<attached_file |<(attached_files|task-notification|local-command-\w+|command-(name|message))>|\[Request interrupted by user|\[structured-output-enforce\]|\[Image[: ]|Stop hook feedback:|Tool loaded\.$|Continue from where you left off\.$)/;

/** How Claude Code asks for a structured answer, and how the AI SDK does of a model that has no other way. */
const OUTPUT_TOOLS = ["StructuredOutput", "json"];

const STOP_REASONS = { end: "end_turn", length: "max_tokens", filter: "refusal" };

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  429: "rate_limit_error",
  529: "overloaded_error",
};

function read(body: Json): Conversation {
  const conversation: Conversation = { prompts: [], toolResults: [] };
  for (const { role, content } of objectsIn(body.messages)) {
    if (role !== "user") continue;
    const blocks: Json[] = typeof content === "string" ? [{ type: "text", text: content }] : objectsIn(content);
    for (const [index, block] of blocks.entries()) {
      if (block.type === "tool_result") {
        conversation.toolResults.push(textsIn(block.content).join("\n").replace(REMINDER, ""));
      } else if (typeof block.text === "string") {
        // Claude Code merges an unanswered prompt with the next message, and ends the former with a line break.
        const text = (index < blocks.length - 1 ? block.text.replace(/\n$/, "") : block.text).replace(REMINDER, "");
        if (!text || INJECTED.test(text)) continue;
        conversation.prompts.push(text);
        conversation.toolResults = [];
      }
    }
  }
  return conversation;
}

type Block =
  | { type: "text"; text: string }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use"; id: string; name: string; input: unknown };

/** Claude Code puts `mcp__server__` before the name that a script knows a tool by. */
function toolMeantBy(name: string, offered: Json[]): Json | undefined {
  return offered.find((tool) => tool.name === name) ?? offered.find((tool) => `${tool.name}`.endsWith(`__${name}`));
}

function blockOf(answer: Part, body: Json): Block {
  const call = (name: string, input: unknown): Block => ({ type: "tool_use", id: newId("toolu"), name, input });
  if ("text" in answer) return { type: "text", text: answer.text };
  if ("shell" in answer) return call("Bash", { command: answer.shell, timeout: 600_000 });
  const offered = objectsIn(body.tools);
  if ("tool" in answer) return call(String(toolMeantBy(answer.tool, offered)?.name ?? answer.tool), answer.args);
  const outputTool = OUTPUT_TOOLS.find((tool) => offered.some(({ name }) => name === tool));
  return outputTool ? call(outputTool, answer.output) : { type: "text", text: JSON.stringify(answer.output) };
}

/** The fields that a block starts without, and the deltas that fill them. */
function fillingOf(block: Block): [Json, Json[]] {
  if (block.type === "text") return [{ text: "" }, deltasOf(block.text).map((text) => ({ type: "text_delta", text }))];
  if (block.type === "thinking") {
    const thoughts = deltasOf(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
    return [{ thinking: "", signature: "" }, [...thoughts, { type: "signature_delta", signature: block.signature }]];
  }
  const pieces = deltasOf(JSON.stringify(block.input));
  return [{ input: {} }, pieces.map((json) => ({ type: "input_json_delta", partial_json: json }))];
}

function eventsOf(block: Block, index: number): Json[] {
  const [empty, deltas] = fillingOf(block);
  return [
    { type: "content_block_start", index, content_block: { ...block, ...empty } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

function wireUsage(usage: Usage): Json {
  return {
    input_tokens: usage.inputTokens - usage.cacheReadTokens - usage.cacheWriteTokens,
    cache_read_input_tokens: usage.cacheReadTokens,
    cache_creation_input_tokens: usage.cacheWriteTokens,
    output_tokens: usage.outputTokens,
  };
}

export const messages: Dialect = {
  api: "messages",
  serves: (pathname) => /\/messages(\/count_tokens)?$/.test(pathname),
  streams: ({ body }) => body.stream === true,
  read,
  aside: (pathname, usage) => (pathname.endsWith("/count_tokens") ? { input_tokens: usage.inputTokens } : undefined),

  render(answer, body, usage) {
    const blocks = partsOf(answer).map((part) => blockOf(part, body));
    const reason = blocks[0]?.type === "tool_use" ? "tool_use" : STOP_REASONS[stopOf(answer)];
    const stop = { stop_reason: reason, stop_sequence: null };
    if (answer.reasoning) blocks.unshift({ type: "thinking", thinking: answer.reasoning, signature: newId("sig") });
    const message = { id: newId("msg"), type: "message", role: "assistant", model: body.model, ...stop };
    const openingUsage = { ...usage, outputTokens: 1 };
    const events = blocks.flatMap(eventsOf);
    return {
      whole: { ...message, content: blocks, usage: wireUsage(usage) },
      opening: [
        {
          type: "message_start",
          message: { ...message, stop_reason: null, content: [], usage: wireUsage(openingUsage) },
        },
        ...events.slice(0, -1),
      ],
      closing: [
        ...events.slice(-1),
        { type: "message_delta", delta: stop, usage: { output_tokens: usage.outputTokens } },
        { type: "message_stop" },
      ],
      usage,
      openingUsage,
    };
  },

  error: (status, message) => ({
    type: "error",
    error: { type: ERROR_TYPES[status] ?? (status >= 500 ? "api_error" : "invalid_request_error"), message },
  }),
};
