import { setTimeout as sleep } from "node:timers/promises";
import type { ContentPart, LanguageModelUsage, ModelMessage, LanguageModel as SdkModel, ToolSet } from "ai";
import { abortable } from "../../core/abort.js";
import { modelError, TurnholdError } from "../../core/errors.js";
import { isObject } from "../../core/json.js";
import { type ModelFault, mayPass } from "../../core/model-fault.js";
import { type ModelOutage, retryDelayMs } from "../../core/model-outage.js";
import type { EmitTurnEvent, JsonSchema, ToolSpec, Usage } from "../../core/turn.js";
import { objectSchema } from "../../harness/output-schema.js";
import { anthropicToolSchema } from "../../harness/schemas/anthropic.js";
import { parseAnswer, strictSchema } from "../../harness/schemas/openai.js";
import { type ModelReply, textIn } from "./exchange.js";
import { modelFault, unfinished } from "./failure.js";
import { type LanguageModel, loadSdk } from "./language-model.js";
import type { ModelSetup } from "./options.js";
import { keysOf } from "./redaction.js";

export interface ReplyRequest extends Pick<ModelSetup, "modelSettings" | "providerOptions"> {
  model: LanguageModel;
  /** The run's clock for an outage, or how often to ask again without one. */
  retries: ModelOutage | number;
  instructions: string | undefined;
  messages: ModelMessage[];
  specs: ToolSpec[];
  outputSchema: JsonSchema | undefined;
  signal: AbortSignal;
  onReasoning(text: string, beginsBlock: boolean): Promise<void>;
}

export interface ModelAnswer {
  reply: ModelReply;
  usage: Usage;
  /** Present if the reply's text has to be read in a special way to give the structured answer. */
  output?: unknown;
}

interface FailedTry {
  fault: ModelFault;
  /** The reply had begun, after which the SDK retries nothing. */
  hasBegun: boolean;
}

function usageOf({ inputTokens = 0, outputTokens = 0, inputTokenDetails }: LanguageModelUsage): Usage {
  const { cacheReadTokens = 0, cacheWriteTokens = 0 } = inputTokenDetails;
  return { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens };
}

function partsOf(content: ContentPart<ToolSet>[]): ModelReply["parts"] {
  return content.flatMap((part): ModelReply["parts"] => {
    if (part.type === "text" || part.type === "reasoning")
      return [{ type: part.type, text: part.text, metadata: part.providerMetadata }];
    if (part.type !== "tool-call" || part.providerExecuted) return [];
    const { toolCallId: id, toolName: name, input, providerMetadata: metadata } = part;
    return [
      { type: "call", id, name, metadata, ...(isObject(input) ? { args: input } : { args: {}, malformed: true }) },
    ];
  });
}

/** OpenAI's strict mode guarantees the shape, but cannot express every schema. */
function strictIfPossible(schema: JsonSchema): JsonSchema | undefined {
  try {
    return strictSchema(schema);
  } catch {
    return undefined;
  }
}

async function refuseDownloads(wanted: unknown[]): Promise<never[]> {
  if (wanted.length === 0) return [];
  throw new TurnholdError("internal_error", "A message to the model names a URL, and none is ever fetched.");
}

async function open(request: ReplyRequest, strict: JsonSchema | undefined, isOpenAi: boolean) {
  const { streamText, jsonSchema, Output } = await loadSdk();
  const { providerOptions, outputSchema } = request;
  // With `store`, the history would be references to items that expire, and that another key cannot read.
  const openai = { store: false, strictJsonSchema: strict !== undefined, ...providerOptions.openai };
  const isAnthropic = request.model.provider.includes("anthropic");
  // Left to choose, OpenAI makes a tool strict, and with that its optional arguments required.
  const tools = request.specs.map(({ name, description, inputSchema }) => [
    name,
    {
      description,
      inputSchema: jsonSchema(isAnthropic ? anthropicToolSchema(inputSchema) : inputSchema),
      ...(isOpenAi && { strict: false }),
    },
  ]);
  const schema = strict ?? (outputSchema && objectSchema(outputSchema));
  return streamText<ToolSet>({
    ...request.modelSettings,
    model: request.model as SdkModel,
    system: request.instructions?.toWellFormed(),
    messages: request.messages,
    tools: tools.length > 0 ? Object.fromEntries(tools) : undefined,
    // Not Output.object, which parses the whole text again at each delta. The run checks the answer itself.
    output: schema && { ...Output.text(), responseFormat: Promise.resolve({ type: "json", schema }) },
    providerOptions: isOpenAi ? { ...providerOptions, openai } : providerOptions,
    maxRetries: typeof request.retries === "number" ? request.retries : 0,
    abortSignal: request.signal,
    experimental_download: refuseDownloads,
    // The default prints the error, with the whole request. It comes in the stream as well.
    onError: () => {},
  });
}

/** The SDK is given no tool that it could run. */
async function askOnce(request: ReplyRequest, emit: EmitTurnEvent): Promise<ModelAnswer | FailedTry> {
  const { model, outputSchema } = request;
  const isOpenAi = /^(openai|azure)\.|\.responses$/.test(model.provider);
  const strict = isOpenAi && outputSchema ? strictIfPossible(outputSchema) : undefined;
  const over = new AbortController();
  const signal = AbortSignal.any([request.signal, over.signal]);
  let hasBegun = false;
  let hasOutput = false;

  const read = async (): Promise<ModelAnswer> => {
    const result = await open({ ...request, signal }, strict, isOpenAi);
    let usage: Usage | undefined;
    let reasoningId: string | undefined;
    for await (const part of result.fullStream) {
      signal.throwIfAborted();
      if (part.type === "error") throw part.error;
      hasBegun ||= part.type === "start-step";
      hasOutput ||= part.type.endsWith("-delta");
      if (part.type === "text-delta") await emit({ type: "text", text: part.text });
      if (part.type === "reasoning-delta" && part.text) {
        await request.onReasoning(part.text, part.id !== reasoningId);
        reasoningId = part.id;
      }
      if (part.type !== "finish-step") continue;
      usage = usageOf(part.usage);
      await emit({ type: "usage", usage });
      const fault = unfinished(part.finishReason, part.rawFinishReason);
      if (fault) throw fault;
    }
    if (!usage) throw modelError(undefined, "its reply was empty");
    const reply = { provider: model.provider, parts: partsOf(await result.content) };
    return { reply, usage, output: strict && outputSchema && parseAnswer(textIn(reply), outputSchema) };
  };
  try {
    return await abortable(read(), signal);
  } catch (error) {
    signal.throwIfAborted();
    over.abort();
    return { fault: modelFault(error, await keysOf(model), hasOutput), hasBegun };
  }
}

/**
 * Asks the model for one reply, and reports its reasoning, text and tokens. A reply that breaks off is taken back and asked for
 * again. `gap` goes before its first text.
 */
export async function ask(request: ReplyRequest, gap: string, emit: EmitTurnEvent): Promise<ModelAnswer> {
  const { retries, signal } = request;
  const isCounted = typeof retries === "number";
  for (let retry = 0; ; retry++) {
    let length = 0;
    const report: EmitTurnEvent = (event) => {
      if (event.type !== "text" || !event.text) return emit(event);
      const text = length === 0 ? gap + event.text : event.text;
      length += text.length;
      return emit({ type: "text", text });
    };
    const tried = await askOnce({ ...request, retries: isCounted ? retries - retry : retries }, report);
    if (!("fault" in tried)) {
      if (!isCounted) retries.end();
      return tried;
    }
    const { fault, hasBegun } = tried;
    if (!mayPass(fault) || (isCounted && (!hasBegun || retry === retries))) throw fault.error;
    await emit({ type: "textRetracted", length });
    if (isCounted) await sleep(retryDelayMs(retry), undefined, { signal });
    else {
      retries.noteFailure(fault);
      await retries.wait(signal);
      signal.throwIfAborted();
    }
  }
}
