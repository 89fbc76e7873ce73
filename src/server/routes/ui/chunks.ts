import type { RunEvent, RunStatus, ToolCall } from "../../../core/run.js";
import type { Usage } from "../../../core/turn.js";
import type { ChatChunk, ChatMetadata } from "../../../wire/ui-message.js";

const ON_SERVER = { dynamic: true, providerExecuted: true } as const;

export const UNFINISHED_CALL = "The turn ended before this call did.";
const VOID_CALL = "The turn went on from before this call.";

export const chatUsage = ({ inputTokens, outputTokens }: Usage): NonNullable<ChatMetadata["usage"]> => ({
  input_tokens: inputTokens,
  output_tokens: outputTokens,
});

/**
 * Turns a run's events into the AI SDK's chunks. What an event gives depends only on the events before it, so any
 * replica can take a stream up again at any index.
 */
export class ChunkWriter {
  readonly #runId: string;
  readonly #open = new Map<string, ToolCall>();
  readonly #denied = new Set<string>();
  readonly #ended = new Set<string>();
  #textId: string | undefined;
  #outageId: string | undefined;
  #stepHasTools = false;
  /** The length of the text that stands since the last call. */
  #answered = 0;

  constructor(runId: string) {
    this.#runId = runId;
  }

  start(status: RunStatus): ChatChunk {
    return { type: "start", messageId: this.#runId, messageMetadata: { run_id: this.#runId, status } };
  }

  *write(event: RunEvent): Generator<ChatChunk> {
    switch (event.type) {
      case "RunStarted":
        return yield this.#status("RUNNING");
      case "RunContent":
        return yield* this.#text(event.content, event.index);
      case "RunContentRetracted":
        yield* this.#endText();
        this.#answered = Math.max(0, this.#answered - event.length);
        return yield { type: "data-retraction", data: { length: event.length } };
      case "ToolCallStarted":
        return yield* this.#call(event.tool);
      case "ToolCallCompleted": {
        const { id: toolCallId, result, isError } = event.tool;
        if (this.#denied.has(toolCallId)) return;
        // A call that a resumed turn was cut in ends a second time. Its input again would be a new part in a later step.
        if (!this.#ended.has(toolCallId)) yield* this.#call(event.tool);
        this.#open.delete(toolCallId);
        this.#ended.add(toolCallId);
        if (isError) return yield failed(toolCallId, result);
        return yield { type: "tool-output-available", toolCallId, output: result, ...ON_SERVER };
      }
      case "RunRetried":
        yield* this.#settle();
        this.#answered = 0;
        this.#ended.clear();
        return yield { type: "data-retry", data: { attempt: event.attempt, reason: event.error.message } };
      case "RunResumed":
        return yield* this.#resume(event);
      case "ModelRetrying": {
        yield* this.#endText();
        if (event.retry === 1 || this.#outageId === undefined) this.#outageId = `outage-${event.index}`;
        const data = { retry: event.retry, delay_seconds: event.delaySeconds, reason: event.error.message };
        return yield { type: "data-model-retry", id: this.#outageId, data };
      }
      case "RunPaused":
        yield* this.#endText();
        for (const call of event.tools) {
          yield* this.#call(call);
          yield { type: "tool-approval-request", toolCallId: call.id, approvalId: call.id };
        }
        return yield this.#status("PAUSED");
      case "RunContinued":
        for (const { callId, approved } of event.approvals) {
          const call = this.#open.get(callId);
          if (!call) continue;
          // The input again takes the part out of its wait, where the SDK would send the answer a second time.
          yield approved ? inputOf(call) : { type: "tool-output-denied", toolCallId: callId };
          if (!approved && this.#open.delete(callId)) this.#denied.add(callId);
        }
        return yield this.#status("RUNNING");
      case "RunCompleted": {
        const { stopReason: stop_reason, usage, metadata } = event;
        // A structured answer, or that of an agent that streams nothing. An interrupted turn has only what it streamed.
        if (this.#answered === 0 && !stop_reason) yield* this.#text(event.content, event.index);
        yield* this.#settle();
        yield this.#status("COMPLETED", { stop_reason, usage: chatUsage(usage), warnings: metadata.warnings });
        return yield { type: "finish", finishReason: stop_reason ? "other" : "stop" };
      }
      case "RunCancelled":
        yield* this.#settle();
        yield this.#status("CANCELLED", { usage: chatUsage(event.usage) });
        return yield { type: "abort", reason: "The run was cancelled." };
      case "RunError":
        yield* this.#settle();
        yield this.#status("ERROR", { usage: chatUsage(event.usage), error: event.error });
        return yield { type: "error", errorText: event.error.message };
    }
  }

  *#resume({ attempt, voidToolCalls, error }: Extract<RunEvent, { type: "RunResumed" }>): Generator<ChatChunk> {
    // A handover that lost nothing leaves no trace in the message.
    if (!error && voidToolCalls.length === 0) return;
    yield* this.#endText();
    for (const toolCallId of voidToolCalls) {
      if (this.#open.delete(toolCallId)) yield failed(toolCallId, VOID_CALL);
      this.#ended.delete(toolCallId);
      this.#denied.delete(toolCallId);
    }
    yield { type: "data-resume", data: { attempt, void_tool_calls: voidToolCalls, reason: error?.message } };
    // Within a step, the SDK would put a new call that has a void one's id into the void part.
    yield* this.#endStep();
  }

  *#endStep(): Generator<ChatChunk> {
    if (!this.#stepHasTools || this.#open.size > 0) return;
    yield* [{ type: "finish-step" }, { type: "start-step" }] as const;
    this.#stepHasTools = false;
  }

  *#text(delta: string, index: number): Generator<ChatChunk> {
    if (!delta) return;
    if (this.#textId === undefined) {
      yield* this.#endStep();
      this.#textId = `text-${index}`;
      yield { type: "text-start", id: this.#textId };
    }
    this.#answered += delta.length;
    yield { type: "text-delta", id: this.#textId, delta };
  }

  *#endText(): Generator<ChatChunk> {
    if (this.#textId !== undefined) yield { type: "text-end", id: this.#textId };
    this.#textId = undefined;
  }

  /** A harness that goes on after a pause may announce its call again. */
  *#call(call: ToolCall): Generator<ChatChunk> {
    if (this.#open.has(call.id) || this.#denied.has(call.id)) return;
    yield* this.#endText();
    this.#open.set(call.id, call);
    this.#stepHasTools = true;
    this.#answered = 0;
    yield inputOf(call);
  }

  /** Leaves no part that looks as if it were still going. */
  *#settle(): Generator<ChatChunk> {
    yield* this.#endText();
    for (const toolCallId of this.#open.keys()) yield failed(toolCallId, UNFINISHED_CALL);
    this.#open.clear();
  }

  #status(status: RunStatus, more?: Partial<ChatMetadata>): ChatChunk {
    return { type: "message-metadata", messageMetadata: { run_id: this.#runId, status, ...more } };
  }
}

function failed(toolCallId: string, errorText: string): ChatChunk {
  return { type: "tool-output-error", toolCallId, errorText, ...ON_SERVER };
}

function inputOf({ id, name, args }: ToolCall): ChatChunk {
  return { type: "tool-input-available", toolCallId: id, toolName: name, input: args, ...ON_SERVER };
}
