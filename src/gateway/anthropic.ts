import { countAt, isObject, objectAt } from "../core/json.js";
import { addUsage, NO_USAGE } from "../core/usage.js";
import { anthropicUsage } from "../harness/usage.js";
import {
  DEFAULT_OUTPUT_TOKENS,
  type ModelApi,
  mostInput,
  objectsIn,
  providerToolsIn,
  streamFault,
} from "./model-api.js";
import { anthropicCallReader } from "./reply-calls.js";

/** Tools that the harness runs itself, or that only search the request's own tool list. */
const LOCAL_TOOLS = /^(custom|(bash|text_editor|memory|tool_search_tool_(regex|bm25))(_\d{8})?)$/;

const FREE_FORM = ["input", "input_schema", "input_examples", "schema"];

export const anthropicApi: ModelApi = {
  defaultBaseUrl: "https://api.anthropic.com",
  prefix: "",
  routes: ["", "?beta=true"].flatMap((query) => [
    { path: `/v1/messages${query}` },
    { path: `/v1/messages/count_tokens${query}`, isAside: true },
  ]),
  headers:
    /^(accept|user-agent|anthropic-(version|beta|dangerous-direct-browser-access)|x-app|x-(stainless|claude-code)-[\w-]+)$/,

  askerOf: (headers) => headers["x-claude-code-agent-id"]?.toString(),
  authorization: ({ type, value }): Record<string, string> =>
    type === "oauthToken" ? { authorization: `Bearer ${value}` } : { "x-api-key": value },

  *reaches(body) {
    if (body.mcp_servers != null) yield { what: "mcp_servers", option: "providerTools" };
    if (body.container != null) yield { what: "a container", option: "storedObjects" };
    for (const part of objectsIn(body, FREE_FORM)) {
      yield* providerToolsIn(part, LOCAL_TOOLS);
      if (part.type === "url") yield { what: "a URL for the provider to fetch", option: "providerTools" };
      if (part.file_id != null) yield { what: "a stored file", option: "storedObjects" };
    }
  },

  usageAfter(message, before) {
    // `message_start` nests it. `message_delta` repeats only the counts that have changed, each as a total.
    const usage = objectAt(message.message, "usage") ?? objectAt(message, "usage");
    const stated = anthropicUsage(usage, before);
    // The totals leave out the provider's own extra passes, such as a compaction.
    const passes = Array.isArray(usage?.iterations) ? usage.iterations.filter(isObject) : [];
    const summed = passes.map((pass) => anthropicUsage(pass, NO_USAGE)).reduce(addUsage, NO_USAGE);
    return summed.inputTokens > stated.inputTokens ? summed : stated;
  },

  endsCount: (message) =>
    countAt(message, "usage", "output_tokens") !== undefined &&
    (message.type !== "message_delta" || objectAt(message, "delta")?.stop_reason != null),

  stepOf({ type, content_block: block }) {
    if (type === "error") return "failed";
    if (type === "message_start" || type === "ping") return "none";
    return isObject(block) && block.type !== "text" && block.type !== "tool_use" ? "hidden" : "shown";
  },

  endsReply: ({ type }) => type === "message_stop" || type === "message",
  faultIn: (event) => (event.type === "error" ? streamFault(objectAt(event, "error")) : undefined),
  callReader: anthropicCallReader,

  demand(path, body, bytes) {
    if (path.includes("/count_tokens")) return undefined;
    const input = mostInput(bytes, objectsIn(body, FREE_FORM), this.reaches(body));
    return { input, output: countAt(body, "max_tokens") ?? DEFAULT_OUTPUT_TOKENS, adjustable: true };
  },

  withOutputLimit(body, tokens) {
    const thinking = objectAt(body, "thinking");
    // The API refuses a thinking budget that is not below max_tokens.
    const tooLong = (countAt(thinking, "budget_tokens") ?? -1) >= tokens;
    return { ...body, max_tokens: tokens, ...(tooLong && { thinking: { ...thinking, budget_tokens: tokens - 1 } }) };
  },
};
