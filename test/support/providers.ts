import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { z } from "zod";

export const PROVIDERS = ["anthropic", "openai", "google"] as const;

/** A real provider's model that talks to the scripted one. */
export function languageModel(provider, scripted, apiKey = "made-up", modelId?) {
  if (provider === "openai") return createOpenAI({ apiKey, baseURL: scripted.openaiUrl })(modelId ?? "gpt-5");
  if (provider === "google")
    return createGoogleGenerativeAI({ apiKey, baseURL: scripted.geminiUrl })(modelId ?? "gemini-3.8-flash");
  return createAnthropic({ apiKey, baseURL: `${scripted.anthropicUrl}/v1` })(modelId ?? "claude-sonnet-4-5");
}

/** A tool that notes each call in `made`, and answers with its name and argument. */
export function notingTool(name, made, more = {}) {
  const execute = ({ n }) => {
    made.push(`${name} ${n}`);
    return `${name} did ${n}`;
  };
  return { name, description: `Does ${name}.`, inputSchema: z.object({ n: z.number() }), execute, ...more };
}

export const approveAll = (run) => run.pendingApprovals.map(({ id }) => ({ callId: id, approved: true }));
