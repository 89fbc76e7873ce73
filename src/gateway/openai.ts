import { replyCut, replyRefused } from "../core/errors.js";
import { countAt, isObject, objectAt } from "../core/json.js";
import {
  DEFAULT_OUTPUT_TOKENS,
  type ModelApi,
  mostInput,
  objectsIn,
  providerToolsIn,
  streamFault,
} from "./model-api.js";
import { readOpenaiCalls } from "./reply-calls.js";

/** Tools that the harness runs itself, or that only group or search the request's own tool list. */
const LOCAL_TOOLS = /^(function|custom|namespace|local_shell|apply_patch|tool_search)$/;

const FREE_FORM = ["parameters", "schema", "output_schema", "arguments"];

const SEARCH = "/alpha/search";

const BEFORE_OUTPUT = /^(response\.(queued|created|in_progress|metadata)|keepalive)$/;
const SHOWN_ITEMS = /^(message|function_call|custom_tool_call)$/;

const STORED_STATE = ["previous_response_id", "conversation", "prompt"];

/** An input item that is only an id stands for one that the provider has stored. */
function isReference(item: unknown): boolean {
  return isObject(item) && (item.type === "item_reference" || (item.type == null && item.role == null));
}

export const openaiApi: ModelApi = {
  defaultBaseUrl: "https://api.openai.com/v1",
  prefix: "/v1",
  routes: [
    { path: "/responses" },
    { path: "/responses/compact" },
    {
      path: SEARCH,
      isAside: true,
      reach: { what: "web search", option: "providerTools" },
      // The API may leave them out, and their absence is all that Codex shows of a search that failed.
      amend: (answer) => ({ ...answer, results: answer.results ?? [] }),
    },
  ],
  headers:
    /^(accept|user-agent|openai-beta|originator|version|(session|thread)[-_]id|x-client-request-id|x-(codex|openai)-[\w-]+)$/,

  askerOf: (headers) => (headers["x-openai-subagent"] === undefined ? undefined : String(headers["thread-id"])),
  authorization: ({ value }) => ({ authorization: `Bearer ${value}` }),

  *reaches(body) {
    for (const key of STORED_STATE) if (body[key] != null) yield { what: key, option: "storedObjects" };
    for (const key of ["store", "background"]) if (body[key]) yield { what: key, option: "storedObjects" };
    if (Array.isArray(body.input) && body.input.some(isReference))
      yield { what: "a stored item", option: "storedObjects" };
    for (const part of objectsIn(body, FREE_FORM)) {
      yield* providerToolsIn(part, LOCAL_TOOLS);
      if (part.file_id != null) yield { what: "a stored file", option: "storedObjects" };
      for (const url of [part.image_url, part.file_url, part.audio_url]) {
        if (url == null || (typeof url === "string" && url.startsWith("data:"))) continue;
        yield { what: "a URL for the provider to fetch", option: "providerTools" };
      }
    }
  },

  withoutStorage: (path, body) => (path === "/responses" ? { ...body, store: false } : body),

  usageAfter(message, before) {
    const usage = objectAt(message.response, "usage") ?? objectAt(message, "usage");
    if (!usage) return before;
    const details = usage.input_tokens_details;
    return {
      inputTokens: countAt(usage, "input_tokens") ?? 0,
      outputTokens: countAt(usage, "output_tokens") ?? 0,
      cacheReadTokens: countAt(details, "cached_tokens") ?? 0,
      cacheWriteTokens: countAt(details, "cache_write_tokens") ?? 0,
    };
  },

  // A background response is answered at once, before it has cost anything.
  endsCount(message) {
    const response = objectAt(message, "response") ?? message;
    const isOver = response.status !== "queued" && response.status !== "in_progress";
    return isOver && countAt(response, "usage", "output_tokens") !== undefined;
  },

  stepOf({ type, item }) {
    if (type === "error" || type === "response.failed") return "failed";
    if (typeof type === "string" && BEFORE_OUTPUT.test(type)) return "none";
    return isObject(item) && !(typeof item.type === "string" && SHOWN_ITEMS.test(item.type)) ? "hidden" : "shown";
  },

  endsReply: ({ type, object }) =>
    type === "response.completed" || object === "response" || object === "response.compaction",

  faultIn(event) {
    if (event.type === "error") return streamFault(objectAt(event, "error") ?? event);
    if (event.type === "response.failed") return streamFault(objectAt(event, "response", "error"));
    if (event.type !== "response.incomplete") return undefined;
    const wasFiltered = objectAt(event, "response", "incomplete_details")?.reason === "content_filter";
    return { error: wasFiltered ? replyRefused("content_filter") : replyCut() };
  },

  callReader: () => readOpenaiCalls,

  // Codex drops such a message, and would complete its turn with no answer.
  unreadRefusalIn({ type, item }) {
    if (type !== "response.output_item.done" || !isObject(item) || !Array.isArray(item.content)) return undefined;
    return item.content.map((part) => isObject(part) && part.refusal).find((words) => typeof words === "string");
  },

  demand(path, body, bytes) {
    // A search states no tokens. What it found is counted as the next request's input.
    if (path === SEARCH) return { input: 0, output: 0, adjustable: false };
    const input = mostInput(bytes, objectsIn(body, FREE_FORM), this.reaches(body));
    // Compaction takes no limit.
    const adjustable = path === "/responses";
    const asked = adjustable ? countAt(body, "max_output_tokens") : undefined;
    return { input, output: asked ?? DEFAULT_OUTPUT_TOKENS, adjustable };
  },

  withOutputLimit: (body, tokens) => ({ ...body, max_output_tokens: tokens }),
};
