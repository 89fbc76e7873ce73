import { isObject, type Json } from "../core/json.js";
import type { Usage } from "../core/turn.js";
import { ScriptedConversation } from "./conversation.js";
import { type ApiError, type Dialect, newId, objectsIn, type Part, partsOf, textsIn } from "./dialect.js";
import { geminiFaults } from "./rules/gemini.js";
import { sign } from "./signature.js";

/** Google's Gemini API. */

const STATUSES: Record<number, string> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  503: "UNAVAILABLE",
};

const ERRORS: Dialect["errors"] = {
  contextTooLong: {
    status: 400,
    message: "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
  },
  quota: { status: 429, message: "You exceeded your current quota, please check your plan and billing details." },
  rateLimit: { status: 429, message: "Resource has been exhausted (e.g. check quota)." },
  overloaded: { status: 503, message: "The model is overloaded. Please try again later." },
  server: { status: 500, message: "An internal error has occurred." },
};

function error({ status, message, type = STATUSES[status] }: ApiError): Json {
  return { error: { code: status, message, status: type ?? (status >= 500 ? "INTERNAL" : "INVALID_ARGUMENT") } };
}

const FINISH_REASONS = { end: "STOP", length: "MAX_TOKENS", filter: "SAFETY" };

function resultOf({ response }: Json): string {
  const result = isObject(response) ? (response.content ?? response.output ?? response.error ?? response) : response;
  return typeof result === "string" ? result : JSON.stringify(result);
}

function read({ contents }: Json): ScriptedConversation {
  const conversation = new ScriptedConversation();
  for (const { role, parts } of objectsIn(contents)) {
    if (role === "model") continue;
    const results = objectsIn(objectsIn(parts).map((part) => part.functionResponse));
    conversation.results.push(...results.map((result) => ({ text: resultOf(result) })));
    const texts = textsIn(parts).filter((text) => !text.startsWith("<attached_file"));
    if (texts.length > 0) conversation.addPrompt(texts.join("\n"));
  }
  return conversation;
}

function partOf(answer: Part): Json {
  if ("text" in answer) return { text: answer.text };
  if ("output" in answer) return { text: JSON.stringify(answer.output) };
  if ("ask" in answer || "todos" in answer) throw new Error("Only a harness has tools for questions and to-dos.");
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
  sideKind: (pathname) => (pathname.endsWith(":countTokens") ? "countTokens" : undefined),
  renderSide: (_request, { tokens }, usage) => ({ totalTokens: tokens ?? usage.inputTokens }),

  render(answer, _body, counted, split) {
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
    const signed = { thoughtSignature: sign("gemini", "") };
    const unsigned = partsOf(answer).map(partOf);
    const firstCall = unsigned.find((part) => part.functionCall);
    const parts = unsigned.map((part) => (part === (firstCall ?? unsigned.at(-1)) ? { ...part, ...signed } : part));
    const pieces = parts.flatMap((part): Json[] =>
      typeof part.text === "string" ? split(part.text).map((text) => ({ text })) : [part],
    );
    const last = { text: "", ...(!firstCall && signed) };
    const finishReason = FINISH_REASONS[answer.stop ?? "end"];
    return {
      whole: chunk([...thoughts, ...parts], usage, finishReason),
      opening: [...thoughts, ...pieces].map((part) => chunk([part], openingUsage)),
      closing: [chunk([last], usage, finishReason)],
      failing: (failure) => [error(failure)],
      usage,
      openingUsage,
    };
  },

  faults: geminiFaults,
  errors: ERRORS,
  error,
};
