import type { Json } from "../core/json.js";
import type { Usage } from "../core/turn.js";
import { NO_USAGE } from "../core/usage.js";
import { callId } from "./conversation.js";
import { type ApiError, type Dialect, newId, objectsIn, type Part, partsOf, type Split } from "./dialect.js";
import { compactionItem, readResponses, triggersCompaction } from "./responses-history.js";
import { responsesFaults } from "./rules/responses.js";
import type { Generation, Message, ScriptedCall, ShellCall } from "./script.js";
import { sign } from "./signature.js";

/** OpenAI's Responses API. */

const ERRORS: Dialect["errors"] = {
  contextTooLong: {
    status: 400,
    code: "context_length_exceeded",
    param: "input",
    message: "Your input exceeds the context window of this model. Please adjust your input and try again.",
  },
  quota: {
    status: 429,
    type: "insufficient_quota",
    code: "insufficient_quota",
    message: "You exceeded your current quota, please check your plan and billing details.",
  },
  rateLimit: {
    status: 429,
    type: "tokens",
    code: "rate_limit_exceeded",
    message: "Rate limit reached on tokens per min (TPM). Please try again in 20ms.",
  },
  overloaded: {
    status: 503,
    type: "service_unavailable_error",
    code: "server_is_overloaded",
    message: "Our servers are currently overloaded. Please try again later.",
  },
  server: { status: 500, code: "server_error", message: "An error occurred while processing your request." },
};

function error({ status, message, type, code, param }: ApiError): Json {
  const byStatus = status >= 500 ? "server_error" : "invalid_request_error";
  return { error: { message, type: type ?? byStatus, param: param ?? null, code: code ?? null } };
}

/** The shortest wait after which Codex hands a running command back. */
const MIN_YIELD_MS = 250;

const INCOMPLETE_REASONS = { end: undefined, length: "max_output_tokens", filter: "content_filter" };

/** An output item, empty and complete, and the events that fill it. */
interface Output {
  empty: Json;
  item: Json;
  filling: Json[];
}

function message({ text, phase }: Message, split: Split): Output {
  const empty = { type: "message", id: newId("msg"), role: "assistant", phase, status: "in_progress", content: [] };
  const part = { type: "output_text", text, annotations: [] };
  const at = { item_id: empty.id, content_index: 0 };
  return {
    empty,
    item: { ...empty, status: "completed", content: [part] },
    filling: [
      { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
      ...split(text).map((delta) => ({ type: "response.output_text.delta", ...at, delta })),
    ],
  };
}

function call(id: string, name: string, args: Json | string, namespace?: string): Output {
  const [type, prefix, field, value] =
    typeof args === "string"
      ? (["custom_tool_call", "ctc", "input", args] as const)
      : (["function_call", "fc", "arguments", JSON.stringify(args)] as const);
  const empty = {
    type,
    id: newId(prefix),
    call_id: id,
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
    item: { ...empty, summary: [part], encrypted_content: sign("responses", "") },
    filling: [
      { type: "response.reasoning_summary_part.added", ...at, part: { ...part, text: "" } },
      { type: "response.reasoning_summary_text.delta", ...at, delta: text },
      { type: "response.reasoning_summary_text.done", ...at, text },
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

function execArgs({ shell, background, timeout }: ShellCall): Json {
  return { cmd: shell, yield_time_ms: background ? MIN_YIELD_MS : timeout };
}

function execScript(shell: ShellCall): string {
  const start = `let step = await tools.exec_command(${JSON.stringify(execArgs(shell))});\ntext(step.output);`;
  if (shell.background || shell.timeout !== undefined) return start;
  const poll = "step = await tools.write_stdin({ session_id: step.session_id }); text(step.output);";
  return `${start}\nwhile (step.session_id !== undefined) { ${poll} }`;
}

/** Codex's tool has no way to ask for several answers. */
function askArgs({ ask }: Extract<ScriptedCall, { ask: unknown }>): Json {
  const questions = ask.map(({ text, options }, index) => ({
    id: `q${index + 1}`,
    header: `Question ${index + 1}`,
    question: text,
    options: options.map((label) => ({ label, description: label })),
  }));
  return { questions };
}

function outputFor(answer: Part, body: Json, split: Split): Output {
  if ("text" in answer) return message(answer, split);
  if ("output" in answer) return message({ text: JSON.stringify(answer.output) }, split);
  const id = callId("call", answer);
  if ("ask" in answer) return call(id, "request_user_input", askArgs(answer));
  if ("todos" in answer) {
    return call(id, "update_plan", { plan: answer.todos.map(({ text, status }) => ({ step: text, status })) });
  }
  if ("tool" in answer) {
    const mcp = answer.namespace ? undefined : mcpToolMeantBy(answer.tool, body);
    return call(id, mcp?.name ?? answer.tool, answer.args, mcp?.namespace ?? answer.namespace);
  }
  return answer.viaExec ? call(id, "exec", execScript(answer)) : call(id, "exec_command", execArgs(answer));
}

function outputsFor(answer: Generation, body: Json, split: Split): Output[] {
  const parts = partsOf(answer);
  if (parts.length > 0 && triggersCompaction(body.input)) {
    const item = compactionItem(body);
    return [{ empty: item, item, filling: [] }];
  }
  return [
    ...(answer.reasoning ? [reasoning(answer.reasoning)] : []),
    ...parts.map((part) => outputFor(part, body, split)),
  ];
}

function numbered(events: Json[], first: number): Json[] {
  return events.map((event, index) => ({ ...event, sequence_number: first + index }));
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
  serves: (pathname) => /\/(responses(\/compact)?|alpha\/search)$/.test(pathname),
  streams: ({ body }) => body.stream === true,
  read: readResponses,
  faults: responsesFaults,

  sideKind(pathname) {
    if (pathname.endsWith("/search")) return "search";
    return pathname.endsWith("/compact") ? "compact" : undefined;
  },

  renderSide({ kind, body }, { text = `[scripted] Results for ${JSON.stringify(body.commands)}` }, usage) {
    if (kind === "search") return { output: text, encrypted_output: newId("sig"), results: [] };
    const prompts = objectsIn(body.input).filter(({ role }) => role === "user");
    return {
      id: newId("resp"),
      object: "response.compaction",
      created_at: Math.floor(Date.now() / 1000),
      output: [...prompts, compactionItem(body)],
      usage: wireUsage(usage),
    };
  },

  render(answer, body, usage, split) {
    const outputs = outputsFor(answer, body, split);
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
    const reason = INCOMPLETE_REASONS[answer.stop ?? "end"];
    const whole = {
      ...response,
      status: reason ? "incomplete" : "completed",
      incomplete_details: reason && { reason },
      output: outputs.map(({ item }) => item),
      usage: wireUsage(usage),
    };
    const created = { type: "response.created", response: { ...response, status: "in_progress", output: [] } };
    const opening = numbered([created, ...events.slice(0, -1)], 0);
    return {
      whole,
      opening,
      closing: numbered([...events.slice(-1), { type: `response.${whole.status}`, response: whole }], opening.length),
      failing(failure) {
        const { code, message } = failure;
        const failed = { ...response, status: "failed", error: { code, message }, output: [], usage: null };
        const ending = [
          { type: "error", ...error(failure) },
          { type: "response.failed", response: failed },
        ];
        return numbered(ending, opening.length);
      },
      usage,
      openingUsage: NO_USAGE,
    };
  },

  errors: ERRORS,
  error,
};
