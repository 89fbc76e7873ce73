import type { Usage } from "../protocol/turn.js";
import {
  type Conversation,
  type Dialect,
  deltasOf,
  isJson,
  type Json,
  newId,
  objectsIn,
  type Part,
  partsOf,
  stopOf,
  textsIn,
} from "./dialect.js";

/** Google's Gemini API. */

const STATUSES: Record<number, string> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  503: "UNAVAILABLE",
};

const FINISH_REASONS = { end: "STOP", length: "MAX_TOKENS", filter: "SAFETY" };

function resultOf({ response }: Json): string {
  const result = isJson(response) ? (response.content ?? response.output ?? response) : response;
  return typeof result === "string" ? result : JSON.stringify(result);
}

function read({ contents }: Json): Conversation {
  const conversation: Conversation = { prompts: [], toolResults: [] };
  for (const { role, parts } of objectsIn(contents)) {
    if (role === "model") continue;
    const results = objectsIn(objectsIn(parts).map((part) => part.functionResponse));
    conversation.toolResults.push(...results.map(resultOf));
    const texts = textsIn(parts).filter((text) => !text.startsWith("<attached_file"));
    if (texts.length === 0) continue;
    conversation.prompts.push(texts.join("\n"));
    conversation.toolResults = [];
  }
  return conversation;
}

function partOf(answer: Part): Json {
  if ("text" in answer) return { text: answer.text };
  if ("output" in answer) return { text: JSON.stringify(answer.output) };
  const [name, args] = "shell" in answer ? ["shell", { command: answer.shell }] : [answer.tool, answer.args];
  return { functionCall: { name, args } };
}

function wireUsage({ inputTokens, outputTokens, cacheReadTokens }: Usage): Json {
  const thoughtsTokenCount = Math.floor(outputTokens / 3);
  return {
    promptTokenCount: inputTokens,
    cachedContentTokenCount: cacheReadTokens,
    candidatesTokenCount: outputTokens - thoughtsTokenCount,
    thoughtsTokenCount,
    totalTokenCount: inputTokens + outputTokens,
  };
}

export const gemini: Dialect = {
  api: "gemini",
  serves: (pathname) => /\/models\/[^/]+:(generateContent|streamGenerateContent|countTokens)$/.test(pathname),
  streams: ({ path }) => path.includes(":streamGenerateContent"),
  read,
  aside: (pathname, usage) => (pathname.endsWith(":countTokens") ? { totalTokens: usage.inputTokens } : undefined),

  render(answer, _body, counted) {
    const usage = { ...counted, cacheWriteTokens: 0 };
    const openingUsage = { ...usage, outputTokens: 0 };
    const responseId = newId("resp");
    const chunk = (parts: Json[], used: Usage, finishReason?: string): Json => ({
      candidates: [{ index: 0, content: { role: "model", parts }, finishReason }],
      usageMetadata: wireUsage(used),
      responseId,
    });
    const thoughts = answer.reasoning ? [{ text: answer.reasoning, thought: true }] : [];
    // As Gemini does, it signs the first of a reply's calls, or else the end of its text.
    const signed = { thoughtSignature: newId("sig") };
    const [first = { text: "" }, ...others] = partsOf(answer).map(partOf);
    const parts = [{ ...first, ...signed }, ...others];
    const [pieces, last] =
      typeof first.text === "string"
        ? [deltasOf(first.text).map((text) => ({ text })), { text: "", ...signed }]
        : [parts, { text: "" }];
    const finishReason = FINISH_REASONS[stopOf(answer)];
    return {
      whole: chunk([...thoughts, ...parts], usage, finishReason),
      opening: [...thoughts, ...pieces].map((part) => chunk([part], openingUsage)),
      closing: [chunk([last], usage, finishReason)],
      usage,
      openingUsage,
    };
  },

  error: (code, message) => ({
    error: { code, message, status: STATUSES[code] ?? (code >= 500 ? "INTERNAL" : "INVALID_ARGUMENT") },
  }),
};
