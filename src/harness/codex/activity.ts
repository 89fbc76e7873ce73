import type { Usage } from "../../core/turn.js";
import { serverMissing } from "../live-harness.js";
import type { Work } from "../unfinished-work.js";
import { usageBeyond } from "../usage.js";
import type { Item, Notification, TokenCounts } from "./protocol.js";

function usageOf(counts: TokenCounts): Usage {
  return {
    inputTokens: counts.inputTokens,
    outputTokens: counts.outputTokens,
    cacheReadTokens: counts.cachedInputTokens,
    cacheWriteTokens: counts.cacheWriteInputTokens ?? 0,
  };
}

/** What one Codex process is doing, in its main thread and its subagents', by its notifications. */
export class Activity {
  /** Subagents and scripts outlive their turn, and only the end of the process is sure to stop them. */
  lingers = false;
  /** The MCP servers that have started. */
  readonly servers = new Set<string>();
  /** What the process goes without: servers that did not start, and files that it could not parse. */
  readonly warnings = new Set<string>();
  readonly #threadId: string;
  /** The turn that each thread is running. */
  readonly #turns = new Map<string, string>();
  /** Each thread's running total. */
  readonly #totals = new Map<string, Usage>();
  readonly #commands = new Map<string, Work>();
  /** The patches and MCP calls under way. */
  readonly #otherCalls = new Set<string>();
  readonly #subagents = new Map<string, string>();
  /** By a subagent's thread, the call that started it. For one that an earlier process started, that woke it. */
  readonly #parentCalls = new Map<string, string>();

  constructor(threadId: string) {
    this.#threadId = threadId;
  }

  get hasTurns(): boolean {
    return this.#turns.size > 0;
  }

  get hasCommands(): boolean {
    return this.#commands.size > 0;
  }

  get hasCalls(): boolean {
    return this.hasCommands || this.#otherCalls.size > 0;
  }

  get running(): Work[] {
    const subagents = [...this.#subagents].filter(([threadId]) => this.#turns.has(threadId));
    return [
      ...this.#commands.values(),
      ...subagents.map(([, path]) => ({ id: `agent ${path}`, description: `the subagent ${path}` })),
    ];
  }

  has(commandId: string): boolean {
    return this.#commands.has(commandId);
  }

  parentCallOf(threadId: string): string | undefined {
    return this.#parentCalls.get(threadId);
  }

  turnOf(threadId: string): string | undefined {
    return this.#turns.get(threadId);
  }

  /** `last` alone would count twice, since it is repeated after a failed request. */
  count(threadId: string, counts: { total: TokenCounts; last: TokenCounts }): { spent: Usage; total: Usage } {
    const total = usageOf(counts.total);
    const known = this.#totals.get(threadId);
    this.#totals.set(threadId, total);
    return { spent: known ? usageBeyond(total, known) : usageOf(counts.last), total };
  }

  observe({ method, params }: Notification): void {
    if (method === "mcpServer/startupStatus/updated") {
      if (params.status === "ready") this.servers.add(params.name);
      if (params.status === "failed") this.warnings.add(serverMissing(params.name));
      return;
    }
    if (method === "warning" || method === "configWarning") {
      const text = method === "warning" ? params.message : `${params.summary} ${params.details ?? ""}`;
      // The others are about what we chose, such as that hooks need no review.
      if (text.includes("failed to parse")) this.warnings.add(`Codex ignored a file: ${text.split("\n")[0]}`);
      return;
    }
    if (params.threadId !== this.#threadId) this.lingers = true;
    if (method === "turn/started") this.#turns.set(params.threadId, params.turn.id);
    else if (method === "turn/completed") this.#turns.delete(params.threadId);
    else if (method === "item/started" || method === "item/completed")
      this.#item(params.item, method === "item/completed");
  }

  #item(item: Item, hasEnded: boolean): void {
    if (item.type === "commandExecution") {
      if (hasEnded) this.#commands.delete(item.id);
      else this.#commands.set(item.id, { id: `session ${item.processId ?? item.id}`, description: item.command });
    } else if (item.type === "fileChange" || item.type === "mcpToolCall") {
      this.#otherCalls[hasEnded ? "delete" : "add"](item.id);
    } else if (item.type === "subAgentActivity") {
      this.#subagents.set(item.agentThreadId, item.agentPath);
      this.lingers = true;
      if (item.kind === "started" || item.kind === "interacted") this.#adopt(item.agentThreadId, item.id);
    } else if (item.type === "collabAgentToolCall") {
      for (const threadId of item.receiverThreadIds) this.#adopt(threadId, item.id);
    }
  }

  #adopt(threadId: string, callId: string): void {
    if (threadId !== this.#threadId && !this.#parentCalls.has(threadId)) this.#parentCalls.set(threadId, callId);
  }
}
