import {
  countAt,
  DEFAULT_OUTPUT_TOKENS,
  isObject,
  type ModelApi,
  mostInput,
  objectAt,
  objectsIn,
  providerToolsIn,
} from "./model-api.js";

/** Tools that the harness runs itself, or that only group or search the request's own tool list. */
const LOCAL_TOOLS = /^(function|custom|namespace|local_shell|apply_patch|tool_search)$/;

const FREE_FORM = ["parameters", "schema", "output_schema", "arguments"];

const STORED_STATE = ["previous_response_id", "conversation", "prompt"];

/** An input item that is only an id stands for one that the provider has stored. */
function isReference(item: unknown): boolean {
  return isObject(item) && (item.type === "item_reference" || (item.type == null && item.role == null));
}

export const openaiApi: ModelApi = {
  defaultBaseUrl: "https://api.openai.com/v1",
  prefix: "/v1",
  paths: ["/responses", "/responses/compact"],
  headers:
    /^(accept|user-agent|openai-beta|originator|version|(session|thread)[-_]id|x-client-request-id|x-(codex|openai)-[\w-]+)$/,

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
    const details = objectAt(usage, "input_tokens_details");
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
    return isOver && countAt(objectAt(response, "usage"), "output_tokens") !== undefined;
  },

  demand(path, body, bytes) {
    const input = mostInput(bytes, objectsIn(body, FREE_FORM), this.reaches(body));
    // Compaction takes no limit.
    const adjustable = path === "/responses";
    const asked = adjustable ? countAt(body, "max_output_tokens") : undefined;
    return { input, output: asked ?? DEFAULT_OUTPUT_TOKENS, adjustable };
  },

  withOutputLimit: (body, tokens) => ({ ...body, max_output_tokens: tokens }),
};
