import type { Usage } from "../../protocol/turn.js";
import { addUsage, NO_USAGE } from "../../protocol/usage.js";
import { type TurnReport, usageBeyond } from "../turn-report.js";
import type { Item, TokenCounts } from "./protocol.js";
import { RolloutTail } from "./rollout.js";
import type { Thread } from "./thread.js";
import { toolCallOf } from "./tool-calls.js";

export function usageOf(counts: TokenCounts): Usage {
  return {
    inputTokens: counts.inputTokens,
    outputTokens: counts.outputTokens,
    cacheReadTokens: counts.cachedInputTokens,
    cacheWriteTokens: counts.cacheWriteInputTokens ?? 0,
  };
}

/** Turns the notifications of one turn into events. `isOwn` is false for a subagent's. */
export class CodexEvents {
  /** The last message so far. */
  answer = "";
  /** Retries since the model last answered. */
  retries = 0;
  /** Whether a script handed control back while it ran. Nothing tells when such a one ends. */
  scriptYielded = false;
  readonly #report: TurnReport;
  readonly #rollout: RolloutTail;
  /** The messages and calls that have been reported. */
  readonly #seen = new Set<string>();
  #ownUsage: Usage = NO_USAGE;
  #replyMadeCalls = false;

  constructor(report: TurnReport, thread: Thread) {
    this.#report = report;
    this.#rollout = new RolloutTail(thread.path);
  }

  async delta(itemId: string, text: string): Promise<void> {
    this.#seen.add(itemId);
    await this.#report.text(text);
  }

  async item(item: Item, completed: boolean, isOwn: boolean): Promise<void> {
    if (item.type === "agentMessage" && completed && isOwn) {
      this.answer = item.text;
      if (!this.#seen.has(item.id)) await this.#report.text(item.text);
    }
    const call = toolCallOf(item);
    if (!call) return;
    this.#replyMadeCalls ||= isOwn && !this.#seen.has(item.id);
    this.#seen.add(item.id);
    await this.#report.toolStarted(item.id, call.name, call.args);
    if (completed) await this.#report.toolCompleted(item.id, call.result, call.isError);
  }

  /** Codex reports a reply's tokens once that reply's calls have finished. */
  async usage(spent: Usage, total: Usage, isOwn: boolean): Promise<void> {
    if (isOwn && spent.inputTokens > 0) {
      this.retries = 0;
      this.#ownUsage = addUsage(this.#ownUsage, spent);
      await this.#reportSilentCalls(total.inputTokens);
    }
    await this.#report.usage(spent);
  }

  /** At the turn's end: reports what only the transcript knows. */
  async complete(): Promise<void> {
    await this.#reportSilentCalls();
    const unseen = usageBeyond(this.#rollout.usage, this.#ownUsage);
    this.#ownUsage = addUsage(this.#ownUsage, unseen);
    await this.#report.usage(unseen);
  }

  async #reportSilentCalls(inputTokens?: number): Promise<void> {
    for (const [id, { name, args, result, isError }] of await this.#rollout.advance(inputTokens)) {
      this.scriptYielded ||= name === "exec" && result.startsWith("Script running");
      // A script is shown by the calls that it makes, and as itself only when there are none to show.
      const madeCalls = this.#replyMadeCalls || result.includes("blocked by PreToolUse hook");
      if (this.#seen.has(id) || (name === "exec" && madeCalls)) continue;
      await this.#report.toolStarted(id, name, args);
      await this.#report.toolCompleted(id, result, isError);
    }
    this.#replyMadeCalls = false;
  }
}
