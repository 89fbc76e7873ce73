import type {
  ModelUsage,
  SDKAssistantMessage,
  SDKMessage,
  SDKPartialAssistantMessage,
  SDKUserMessage,
} from "@anthropic-ai/claude-agent-sdk";
import { isObject } from "../../core/json.js";
import type { Usage } from "../../core/turn.js";
import { addUsage, NO_USAGE } from "../../core/usage.js";
import { plainName } from "../tool-server.js";
import type { TurnReport } from "../turn-report.js";
import { textOf } from "../turn-text.js";
import { anthropicUsage, usageBeyond } from "../usage.js";
import { followOutput } from "./command-output.js";
import type { ClaudeControls } from "./controls.js";
import type { TodoList } from "./todos.js";

/** How Claude Code collects a structured answer. To the user it is the answer, not a tool call. */
export const OUTPUT_TOOL = "StructuredOutput";

/** Claude Code's running total over all models. Anthropic counts cached tokens apart from the input. */
export function totalUsage(models: Record<string, ModelUsage>): Usage {
  return Object.values(models)
    .map((model) => ({
      inputTokens: model.inputTokens + model.cacheReadInputTokens + model.cacheCreationInputTokens,
      outputTokens: model.outputTokens,
      cacheReadTokens: model.cacheReadInputTokens,
      cacheWriteTokens: model.cacheCreationInputTokens,
    }))
    .reduce(addUsage, NO_USAGE);
}

/** The SDK's types leave this field out. It ends a reply whose stream broke. */
type StreamEvent = SDKPartialAssistantMessage & { abandoned_blocks?: { from_block_index: number } };

/** The model that has taken over, if the message says so. The SDK's types leave that message out. */
export function fallbackIn(message: { subtype: string; fallback_model?: unknown }): string | undefined {
  return message.subtype === "model_fallback" ? String(message.fallback_model) : undefined;
}

const partId = (replyId: string, block: number): string => `${replyId} ${block}`;

/** What the process knows of calls that its messages do not say. */
export interface CallFacts {
  /** By call, why the gate refused it. */
  refusals: Map<string, string>;
  /** By call, the to-do list that it left. */
  todos: Map<string, TodoList>;
  controls: Pick<ClaudeControls, "getTaskOutput">;
}

/** Turns the SDK's messages of one turn into events. */
export class ClaudeEvents {
  readonly #report: TurnReport;
  readonly #facts: CallFacts;
  readonly #openCalls = new Set<string>();
  #isCompacting = false;
  readonly #streamed = new Set<string>();
  /** The reply that is now streaming, its latest block, and the blocks of it that had text. */
  #stream = { id: "", block: 0, texts: new Set<number>() };
  /** The message of the run that each reply belongs to. One that follows a reply cut short goes on with its message. */
  readonly #messages = new Map<string, string>();
  #unfinished: string | undefined;
  /** The part of the text that each of the SDK's messages holds. */
  readonly #parts = new Map<string, string>();
  /** What the reply that is now streaming has reported so far. */
  #reply: Usage = NO_USAGE;

  constructor(report: TurnReport, facts: CallFacts) {
    this.#report = report;
    this.#facts = facts;
  }

  async add(message: SDKMessage): Promise<void> {
    if (message.type === "stream_event" && !message.parent_tool_use_id) await this.#streamEvent(message);
    else if (message.type === "assistant") await this.#assistant(message);
    else if (message.type === "user") await this.#toolResults(message);
    else if (message.type === "system") await this.#system(message);
  }

  /** Adds the requests that are not streamed to us: subagents', compaction's, and those that tools make. */
  async completeUsage(turnTotal: Usage): Promise<void> {
    const unseen = usageBeyond(turnTotal, this.#report.spent);
    // Output without input is no request, but Claude Code's guess at what a broken stream cost.
    if (unseen.inputTokens > 0) await this.#report.usage(unseen);
  }

  async #system(message: SDKMessage & { type: "system" }): Promise<void> {
    if (message.subtype === "task_started" && message.task_type === "local_bash") {
      const { task_id: taskId, tool_use_id: callId = "" } = message;
      // If this fails the process is dead, or the call's result has the output anyway.
      followOutput(this.#facts.controls, { taskId, callId }, this.#report, () => this.#openCalls.has(callId)).catch(
        () => {},
      );
    }
    const fallback = fallbackIn(message);
    if (fallback) await this.#report.warn(`The model was overloaded or unavailable, so ${fallback} took over`);
    if (message.subtype !== "status" || message.permissionMode) return;
    const isCompacting = message.status === "compacting";
    if (isCompacting === this.#isCompacting) return;
    this.#isCompacting = isCompacting;
    await this.#report.compaction(isCompacting ? "started" : "completed");
  }

  #messageOf(replyId: string): string {
    const message = this.#messages.get(replyId) ?? this.#unfinished ?? replyId;
    this.#messages.set(replyId, message);
    return message;
  }

  async #streamEvent({ event, abandoned_blocks: abandoned }: StreamEvent): Promise<void> {
    const { id, texts } = this.#stream;
    if (event.type === "message_start") {
      this.#streamed.add(event.message.id);
      this.#stream = { id: event.message.id, block: 0, texts: new Set() };
      this.#reply = NO_USAGE;
      await this.#count(event.message.usage);
    } else if (event.type === "message_delta") {
      this.#stopped(id, event.delta.stop_reason);
      // Claude Code asks once more, and keeps nothing of the refused reply.
      if (event.delta.stop_reason === "refusal")
        await this.#report.retract([...texts].map((index) => partId(id, index)));
      await this.#count(event.usage);
    } else if (event.type === "content_block_start") {
      this.#stream.block = event.index;
    } else if (event.type === "content_block_delta" && event.delta.type === "text_delta") {
      texts.add(event.index);
      await this.#report.text({ id: partId(id, event.index), message: this.#messageOf(id) }, event.delta.text);
    } else if (event.type === "content_block_delta" && event.delta.type === "thinking_delta") {
      await this.#report.aside("reasoning", partId(id, event.index), event.delta.thinking);
    } else if (abandoned) {
      const dropped = [...texts].filter((index) => index >= abandoned.from_block_index);
      await this.#report.retract(dropped.map((index) => partId(id, index)));
    }
  }

  #stopped(replyId: string, reason: string | null): void {
    this.#unfinished = reason === "max_tokens" || reason === "pause_turn" ? this.#messageOf(replyId) : undefined;
  }

  async #count(wire: unknown): Promise<void> {
    const more = usageBeyond(anthropicUsage(wire, this.#reply), this.#reply);
    this.#reply = addUsage(this.#reply, more);
    await this.#report.usage(more);
  }

  async #assistant({
    message,
    parent_tool_use_id: parent,
    error,
    uuid,
    supersedes,
  }: SDKAssistantMessage): Promise<void> {
    await this.#report.retract(supersedes?.flatMap((earlier) => this.#parts.get(earlier) ?? []) ?? []);
    const isOwn = !parent && !error;
    // After a broken stream Claude Code may ask again without streaming, and then there are no deltas.
    const isStreamed = this.#streamed.has(message.id);
    const id = isStreamed ? partId(message.id, this.#stream.block) : uuid;
    if (isOwn) this.#parts.set(uuid, id);
    for (const block of message.content) {
      if (block.type === "text" && isOwn && !isStreamed) {
        await this.#report.text({ id, message: this.#messageOf(message.id) }, block.text);
      }
      if (block.type === "text" && parent && !error) await this.#report.aside("subagentText", uuid, block.text, parent);
      if (block.type === "thinking" && !isStreamed) {
        await this.#report.aside("reasoning", uuid, block.thinking, parent ?? undefined);
      }
      if (block.type === "tool_use" && block.name !== OUTPUT_TOOL) {
        this.#openCalls.add(block.id);
        if (isOwn) this.#report.said.markNarration(this.#messageOf(message.id));
        const args = isObject(block.input) ? block.input : {};
        await this.#report.toolStarted(block.id, plainName(block.name), args, parent ?? undefined);
      }
    }
    if (isOwn && !isStreamed) this.#stopped(message.id, message.stop_reason);
  }

  async #toolResults({ message: { content }, parent_tool_use_id: parent }: SDKUserMessage): Promise<void> {
    for (const block of typeof content === "string" ? [] : content) {
      if (block.type !== "tool_result") continue;
      const { tool_use_id: id, is_error: isError = false } = block;
      const { refusals, todos } = this.#facts;
      const [refusal, list] = [isError ? refusals.get(id) : undefined, todos.get(id)];
      for (const byCall of [refusals, todos, this.#openCalls]) byCall.delete(id);
      if (list) await this.#report.todos(list.todos, (!list.isShared && parent) || undefined);
      await this.#report.toolCompleted(id, refusal ?? textOf(block.content), isError === true);
    }
  }
}
