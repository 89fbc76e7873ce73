import type { RunEvent, Steer } from "../../../core/run.js";
import type { Todo, Usage } from "../../../core/turn.js";
import { wireSteer } from "../../../wire/steers.js";
import type { ChatMetadata, DetailChunk, DetailPart } from "../../../wire/ui-message.js";

/** A savepoint is seldom more than a few lists old, and a stream keeps these for as long as it is open. */
const KEPT_LISTS = 50;

export const chatUsage = ({ inputTokens, outputTokens }: Usage): NonNullable<ChatMetadata["usage"]> => ({
  input_tokens: inputTokens,
  output_tokens: outputTokens,
});

export function steerPart(id: string, steer: Steer): DetailPart {
  return { type: "data-steer", id, data: wireSteer({ ...steer, afterCalls: undefined }) };
}

/** Whether the agent's text after this event is a new part. What a subagent does, or a changed list, leaves it whole. */
export function interruptsText(event: RunEvent): boolean {
  const isOwn = !("parentCallId" in event && event.parentCallId);
  return isOwn && ["ReasoningContentDelta", "RunSteered", "CompactionStarted"].includes(event.type);
}

/** A part that later events add to or replace. */
interface OpenPart {
  id: string;
  /** Of the event that began it. */
  index: number;
  kind: "reasoning" | "subagent" | "todos" | "compaction" | "usage";
  parent: string | undefined;
}

/**
 * Makes the parts that show how the agent works: its reasoning, its to-do list, compaction, usage, steering messages
 * and refused pushes. The stream and the history both use it, so they have the same parts.
 */
export class DetailWriter {
  #open: OpenPart[] = [];
  #begun: Pick<OpenPart, "id" | "index">[] = [];
  #lists: { part: OpenPart; index: number; todos: Todo[] }[] = [];

  *write(event: RunEvent): Generator<DetailChunk> {
    const { index } = event;
    const parent = "parentCallId" in event ? event.parentCallId : undefined;
    switch (event.type) {
      case "ReasoningContentDelta":
        return yield* this.#reason("reasoning", event.content, index, parent);
      case "SubagentContent":
        return yield* this.#reason("subagent", event.content, index, parent);
      case "TodosUpdated": {
        const part = this.#part("todos", index, parent);
        this.#lists = [...this.#lists.slice(1 - KEPT_LISTS), { part, index, todos: event.todos }];
        return yield todosPart(part, event.todos);
      }
      case "CompactionStarted":
        yield* this.endReasoning((part) => part.parent === parent);
        return yield compactionPart(this.#part("compaction", index, parent), "started");
      case "CompactionCompleted": {
        const part = this.#part("compaction", index, parent);
        this.#close((it) => it === part);
        return yield compactionPart(part, "completed");
      }
      case "UsageUpdated":
        return yield { type: "data-usage", id: this.#part("usage", index).id, data: chatUsage(event.usage) };
      case "RunSteered":
        yield* this.endReasoning((part) => !part.parent);
        this.#begun.push({ id: `steer-${index}`, index });
        return yield steerPart(`steer-${index}`, event.steer);
      case "PushRefused": {
        const { url, ref, reason } = event;
        return yield { type: "data-push-refused", id: `push-${index}`, data: { url, ref, reason } };
      }
      case "RunContent":
      case "ToolCallStarted":
        return yield* this.endReasoning((part) => part.parent === parent);
      case "ToolCallCompleted":
        return yield* this.endReasoning((part) => part.parent === event.tool.id);
      case "RunContentRetracted":
      case "ModelRetrying":
      case "RunResumed":
      case "RunPaused":
        return yield* this.endReasoning();
      case "RunRetried":
        return yield* this.#settle();
      case "RunCompleted":
      case "RunCancelled":
      case "RunError":
        for (const { id } of this.#close(({ kind }) => kind === "usage"))
          yield { type: "data-usage", id, data: chatUsage(event.usage) };
        return yield* this.#settle();
    }
  }

  *endReasoning(fits = (_: OpenPart) => true): Generator<DetailChunk> {
    for (const { id } of this.#close((part) => (part.kind === "reasoning" || part.kind === "subagent") && fits(part)))
      yield { type: "reasoning-end", id };
  }

  /** Goes back to before an index. Gives the ids of the parts that began since, and the lists as they then stood. */
  voidFrom(from: number): { voidParts: string[]; restored: DetailPart[] } {
    const voidParts = this.#begun.filter(({ index }) => index >= from).map(({ id }) => id);
    this.#begun = this.#begun.filter(({ index }) => index < from);
    this.#close(({ index, kind }) => index >= from && kind !== "usage");
    const changed = new Set(this.#lists.filter(({ index }) => index >= from).map(({ part }) => part));
    this.#lists = this.#lists.filter(({ index }) => index < from);
    const restored = [...changed].flatMap((part) => {
      const list = this.#lists.findLast((it) => it.part === part);
      return list ? [todosPart(part, list.todos)] : [];
    });
    return { voidParts, restored };
  }

  *#reason(kind: "reasoning" | "subagent", delta: string, index: number, parent?: string): Generator<DetailChunk> {
    yield* this.endReasoning((part) => part.parent === parent && part.kind !== kind);
    const { id, index: begunAt } = this.#part(kind, index, parent);
    const turnhold = parent && { parent_call_id: parent, ...(kind === "subagent" && { said: true as const }) };
    if (begunAt === index) yield { type: "reasoning-start", id, ...(turnhold && { providerMetadata: { turnhold } }) };
    yield { type: "reasoning-delta", id, delta };
  }

  #part(kind: OpenPart["kind"], index: number, parent?: string): OpenPart {
    const open = this.#open.find((part) => part.kind === kind && part.parent === parent);
    if (open) return open;
    const part = { id: `${kind}-${index}`, index, kind, parent };
    this.#open.push(part);
    // Tokens that were used stay used.
    if (kind !== "usage") this.#begun.push(part);
    return part;
  }

  #close(fits: (part: OpenPart) => boolean): OpenPart[] {
    const closed = this.#open.filter(fits);
    this.#open = this.#open.filter((part) => !fits(part));
    return closed;
  }

  /** Leaves no part that looks as if it were still going. */
  *#settle(): Generator<DetailChunk> {
    yield* this.endReasoning();
    for (const part of this.#close(() => true)) if (part.kind === "compaction") yield compactionPart(part, "stopped");
  }
}

function todosPart({ id, parent }: OpenPart, todos: Todo[]): DetailPart {
  return { type: "data-todos", id, data: { todos, parent_call_id: parent } };
}

function compactionPart({ id, parent }: OpenPart, status: "started" | "completed" | "stopped"): DetailPart {
  return { type: "data-compaction", id, data: { status, parent_call_id: parent } };
}
