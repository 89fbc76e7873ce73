import type { Json } from "../core/json.js";
import type { Usage } from "../core/turn.js";
import { callId } from "./conversation.js";
import { type ApiError, type Dialect, newId, objectsIn, type Part, partsOf, type Split } from "./dialect.js";
import { readMessages } from "./messages-history.js";
import { todoCalls } from "./messages-todos.js";
import { messagesFaults } from "./rules/messages.js";
import { sign } from "./signature.js";

/** Anthropic's Messages API. */

/** How Claude Code asks for a structured answer, and how the AI SDK does of a model that has no other way. */
const OUTPUT_TOOLS = ["StructuredOutput", "json"];

const STOP_REASONS = { end: "end_turn", length: "max_tokens", filter: "refusal" };

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

const ERRORS: Dialect["errors"] = {
  contextTooLong: { status: 400, message: "prompt is too long: 1100000 tokens > 1000000 maximum" },
  quota: { status: 400, message: "Your credit balance is too low to access the Anthropic API." },
  rateLimit: { status: 429, message: "This request would exceed the rate limit for your organization." },
  overloaded: { status: 529, message: "Overloaded" },
  server: { status: 500, message: "Internal server error" },
};

function error({ status, message, type = ERROR_TYPES[status] }: ApiError): Json {
  return { type: "error", error: { type: type ?? (status >= 500 ? "api_error" : "invalid_request_error"), message } };
}

type Block =
  | { type: "text"; text: string }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use"; id: string; name: string; input: unknown };

/** Claude Code puts `mcp__server__` before the name that a script knows a tool by. */
function toolMeantBy(name: string, offered: Json[]): Json | undefined {
  return offered.find((tool) => tool.name === name) ?? offered.find((tool) => `${tool.name}`.endsWith(`__${name}`));
}

type BlockPart = Exclude<Part, { todos: unknown }>;

function blockOf(answer: BlockPart, body: Json): Block {
  const call = (name: string, input: unknown): Block => ({
    type: "tool_use",
    id: callId("toolu", answer),
    name,
    input,
  });
  if ("text" in answer) return { type: "text", text: answer.text };
  if ("shell" in answer) {
    const { shell, timeout, background } = answer;
    return call("Bash", { command: shell, timeout, run_in_background: background });
  }
  if ("ask" in answer) {
    const questions = answer.ask.map(({ text, options, multiple = false }) => ({
      question: text,
      header: "Question",
      options: options.map((label) => ({ label, description: "" })),
      multiSelect: multiple,
    }));
    return call("AskUserQuestion", { questions });
  }
  const offered = objectsIn(body.tools);
  if ("tool" in answer) return call(String(toolMeantBy(answer.tool, offered)?.name ?? answer.tool), answer.args);
  const outputTool = OUTPUT_TOOLS.find((tool) => offered.some(({ name }) => name === tool));
  return outputTool ? call(outputTool, answer.output) : { type: "text", text: JSON.stringify(answer.output) };
}

/** The fields that a block starts without, and the deltas that fill them. */
function fillingOf(block: Block, split: Split): [Json, Json[]] {
  if (block.type === "text") return [{ text: "" }, split(block.text).map((text) => ({ type: "text_delta", text }))];
  if (block.type === "thinking") {
    const thoughts = split(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
    return [{ thinking: "", signature: "" }, [...thoughts, { type: "signature_delta", signature: block.signature }]];
  }
  const pieces = split(JSON.stringify(block.input));
  return [{ input: {} }, pieces.map((json) => ({ type: "input_json_delta", partial_json: json }))];
}

function eventsOf(block: Block, index: number, split: Split): Json[] {
  const [empty, deltas] = fillingOf(block, split);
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
  read: readMessages,
  faults: messagesFaults,
  sideKind: (pathname) => (pathname.endsWith("/count_tokens") ? "countTokens" : undefined),
  renderSide: (_request, { tokens }, usage) => ({ input_tokens: tokens ?? usage.inputTokens }),

  render(answer, body, usage, split) {
    const blocks = partsOf(answer)
      .flatMap((part): BlockPart[] => ("todos" in part ? todoCalls(part.todos, body) : [part]))
      .map((part) => blockOf(part, body));
    const calls = !answer.stop && blocks.some(({ type }) => type === "tool_use");
    const reason = calls ? "tool_use" : STOP_REASONS[answer.stop ?? "end"];
    const stop = { stop_reason: reason, stop_sequence: null };
    if (answer.reasoning)
      blocks.unshift({ type: "thinking", thinking: answer.reasoning, signature: sign("messages", answer.reasoning) });
    const message = { id: newId("msg"), type: "message", role: "assistant", model: body.model, ...stop };
    const openingUsage = { ...usage, outputTokens: 1 };
    const events = blocks.flatMap((block, index) => eventsOf(block, index, split));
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
      failing: (failure) => [error(failure)],
      usage,
      openingUsage,
    };
  },

  errors: ERRORS,
  error,
};
