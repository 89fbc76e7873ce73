import type { Approval, PendingApproval, RunEvent, RunStatus } from "../../../core/run.js";
import type { ChatChunk, ChatMetadata } from "../../../wire/ui-message.js";
import { chatCall, outcomeOf, UNFINISHED_CALL } from "./calls.js";
import { chatUsage, DetailWriter, interruptsText } from "./details.js";

const ON_SERVER = { dynamic: true, providerExecuted: true } as const;

const VOID_CALL = "The turn went on from before this call.";

/** The SDK replaces an output and cannot add to one, so each piece of a command's would repeat all before it. */
const LIVE_OUTPUT_CHARACTERS = 4000;

/**
 * Turns a run's events into the AI SDK's chunks. What an event gives depends only on the events before it, so any
 * replica can take a stream up again at any index.
 */
export class ChunkWriter {
  readonly #runId: string;
  readonly #open = new Map<string, PendingApproval>();
  readonly #details = new DetailWriter();
  /** The calls whose parts a person's answer has ended. */
  readonly #decided = new Set<string>();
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
    if (interruptsText(event)) {
      yield* this.#endText();
      yield* this.#endStep();
    }
    yield* this.#details.write(event);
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
      case "ToolCallOutput":
        return yield* this.#liveOutput(event.callId, event.output);
      case "ToolCallCompleted": {
        const { id: toolCallId, result, isError } = event.tool;
        if (this.#decided.has(toolCallId)) return;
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
      case "WorkspaceProgress": {
        const { stage, message, fraction } = event;
        return yield { type: "data-progress", data: { stage, message, fraction }, transient: true };
      }
      case "ExecOutput":
        return yield {
          type: "data-exec-output",
          data: { stream: event.stream, output: event.output },
          transient: true,
        };
      case "RunPaused":
        yield* this.#endText();
        for (const call of event.tools) yield* this.#ask(call);
        return yield this.#status("PAUSED");
      case "RunContinued":
        for (const approval of event.approvals) yield* this.#answer(approval);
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

  *#ask(call: PendingApproval): Generator<ChatChunk> {
    yield* this.#call(call);
    if (!call.questions) return yield { type: "tool-approval-request", toolCallId: call.id, approvalId: call.id };
    this.#open.set(call.id, call);
    yield { ...inputOf(call), providerExecuted: false };
  }

  /** Takes the part out of its wait, where the SDK would send the answer a second time. */
  *#answer(approval: Approval): Generator<ChatChunk> {
    const { callId: toolCallId, approved } = approval;
    const call = this.#open.get(toolCallId);
    if (!call) return;
    const outcome = outcomeOf(call, approval);
    if (!outcome && approved) return yield inputOf(call);
    this.#open.delete(toolCallId);
    this.#decided.add(toolCallId);
    if (!outcome) yield { type: "tool-output-denied", toolCallId };
    else if ("errorText" in outcome) yield failed(toolCallId, outcome.errorText);
    else yield { type: "tool-output-available", toolCallId, ...outcome, ...ON_SERVER };
  }

  *#liveOutput(toolCallId: string, more: string): Generator<ChatChunk> {
    const call = this.#open.get(toolCallId);
    if (!call) return;
    const output = ((call.result ?? "") + more).slice(-LIVE_OUTPUT_CHARACTERS).toWellFormed();
    this.#open.set(toolCallId, { ...call, result: output });
    yield { type: "tool-output-available", toolCallId, output, preliminary: true, ...ON_SERVER };
  }

  *#resume({
    attempt,
    voidFrom,
    voidToolCalls,
    error,
  }: Extract<RunEvent, { type: "RunResumed" }>): Generator<ChatChunk> {
    const { voidParts, restored } = this.#details.voidFrom(voidFrom);
    yield* restored;
    // A handover that lost nothing leaves no trace in the message.
    if (!error && voidToolCalls.length === 0 && voidParts.length === 0) return;
    yield* this.#endText();
    for (const toolCallId of voidToolCalls) {
      if (this.#open.delete(toolCallId)) yield failed(toolCallId, VOID_CALL);
      this.#ended.delete(toolCallId);
      this.#decided.delete(toolCallId);
    }
    const data = { attempt, void_tool_calls: voidToolCalls, void_parts: voidParts, reason: error?.message };
    yield { type: "data-resume", data };
    // Within a step, the SDK would put a new call that has a void one's id into the void part.
    yield* this.#endStep();
  }

  *#endStep(): Generator<ChatChunk> {
    if (!this.#stepHasTools || this.#open.size > 0) return;
    // The SDK forgets the open parts at the end of a step.
    yield* this.#details.endReasoning();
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
  *#call(call: PendingApproval): Generator<ChatChunk> {
    if (this.#open.has(call.id) || this.#decided.has(call.id)) return;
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

function inputOf(call: PendingApproval): Extract<ChatChunk, { type: "tool-input-available" }> {
  return { type: "tool-input-available", ...chatCall(call), ...ON_SERVER };
}
