import { z } from "zod";
import { abortable } from "../../core/abort.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import type { RunContext } from "../../core/run.js";
import { withoutKeys } from "./redaction.js";

/**
 * What a provider of the AI SDK returns, such as `google("gemini-3.8-flash")`. Typed here so that `ai` stays optional.
 *
 * @example
 * const fast: LanguageModel = google("gemini-3.8-flash");
 */
export interface LanguageModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
}

/**
 * A model, or a function that makes one for each attempt at a run, for instance with the key of the run's tenant.
 *
 * @example
 * const byPlan: ModelOption = ({ metadata }) => (metadata.paid ? anthropic("claude-sonnet-4-5") : model);
 */
export type ModelOption = LanguageModel | ((context: RunContext) => LanguageModel | Promise<LanguageModel>);

function problemWith(value: unknown): string | undefined {
  const example = 'such as anthropic("claude-sonnet-4-5") from @ai-sdk/anthropic';
  if (typeof value === "string")
    return `must not be a string, which the AI SDK would send to Vercel's gateway. Give a provider's model, ${example}, or gateway("…") if you want that`;
  const { specificationVersion, provider, modelId, doStream } = Object(value);
  if (typeof doStream !== "function" || typeof provider !== "string" || typeof modelId !== "string")
    return `must be a provider's language model, ${example}`;
  if (!["v2", "v3", "v4"].includes(specificationVersion))
    return "is from a provider package that neither ai 6 nor ai 7 can use. Install the package's version for your ai";
  return undefined;
}

function schemaOf<Option>(mayBeFunction: boolean): z.ZodType<Option> {
  return z.custom<Option>().superRefine((value, context) => {
    // A provider is a function too, and would be called with the run's context for a model id.
    const isMaker = mayBeFunction && typeof value === "function" && !("languageModel" in value);
    const message = isMaker ? undefined : problemWith(value);
    if (message) context.addIssue({ code: "custom", message });
  });
}

/** @internal */
export const modelOptionSchema = schemaOf<ModelOption>(true);
const modelSchema = schemaOf<LanguageModel>(false);

/** @internal */
export async function chooseModel(option: ModelOption, context: RunContext): Promise<LanguageModel> {
  if (typeof option !== "function") return option;
  const chosen = await abortable((async () => option(context))(), context.signal).catch((error: unknown) => {
    throw new TurnholdError("credentials_missing", `The model function failed: ${withoutKeys(messageOf(error))}`);
  });
  return parse(modelSchema, chosen, "invalid_settings", "What the model function returned");
}

/** @internal */
export function loadSdk(): Promise<typeof import("ai")> {
  return import("ai").catch((cause: unknown) => {
    if (!systemCodeOf(cause)?.endsWith("MODULE_NOT_FOUND")) throw cause;
    const remedy = "Run: npm install ai, or ai@6 on Node 20";
    throw new TurnholdError("dependency_missing", `Agent and Team need the AI SDK. ${remedy}`, { cause });
  });
}
