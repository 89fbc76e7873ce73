import { TurnholdError } from "../../protocol/errors.js";
import type { TurnRequest, TurnResult, Usage } from "../../protocol/turn.js";
import type { HarnessProcess } from "../harness-process.js";
import type { Conversation } from "../live-harness.js";
import { type TurnReport, usageBeyond } from "../turn-report.js";
import { type AppServer, Refusal } from "./app-server.js";
import { failureOf, isWorthRetrying, statusOf } from "./failure.js";
import type { Item, Notification, TokenCounts, Turn } from "./protocol.js";
import { parseAnswer, strictSchema } from "./strict-schema.js";
import { type Opening, openThread, type Thread } from "./thread.js";
import { toolCallOf } from "./tool-calls.js";

/** How long background commands may take to end, before the whole process goes instead. */
const CLEAN_GRACE_MS = 2000;

function usageOf(counts: TokenCounts): Usage {
  return {
    inputTokens: counts.inputTokens,
    outputTokens: counts.outputTokens,
    cacheReadTokens: counts.cachedInputTokens,
    cacheWriteTokens: counts.cacheWriteInputTokens ?? 0,
  };
}

/** What is known of the turn that is running. */
interface Progress {
  report: TurnReport;
  threadId: string;
  answer: string;
  streamed: Set<string>;
  /** Retries since the model last answered. */
  retries: number;
}

/** One `codex app-server` process with one thread, and the subagents' threads that it may start. */
export class CodexConversation implements Conversation {
  readonly process: HarnessProcess;
  readonly #server: AppServer;
  readonly #opening: Opening;
  readonly #turnOptions: Record<string, unknown>;
  #thread: Thread | undefined;
  /** The turn that each thread is running. */
  readonly #turns = new Map<string, string>();
  /** Each thread's running total. */
  readonly #totals = new Map<string, Usage>();
  readonly #commands = new Set<string>();
  #hasSubagents = false;

  constructor(server: AppServer, opening: Opening, turnOptions: Record<string, unknown>) {
    this.process = server.process;
    this.#server = server;
    this.#opening = opening;
    this.#turnOptions = turnOptions;
  }

  async turn({ prompt, nativeId, outputSchema }: TurnRequest, report: TurnReport): Promise<TurnResult> {
    const schema = outputSchema && { outputSchema: strictSchema(outputSchema) };
    this.#thread ??= await openThread(this.#server, this.#opening);
    const { id: threadId, model, harnessVersion } = this.#thread;
    const progress: Progress = { report, threadId, answer: "", streamed: new Set(), retries: 0 };
    const params = { ...this.#turnOptions, ...schema, threadId };
    const compacts = nativeId !== undefined && prompt.trim() === "/compact";

    for (let input = [{ type: "text", text: prompt }]; ; input = []) {
      if (compacts) await this.#server.call("thread/compact/start", { threadId });
      const { status, error } = await this.#follow(
        compacts ? undefined : await this.#start({ ...params, input }),
        progress,
      );
      if (status === "completed") break;
      if (!error) throw new TurnholdError("harness_failed", `Codex ended the turn as ${status}. Try it again.`);
      if (!isWorthRetrying(error) || progress.retries >= this.#opening.setup.retries) throw failureOf(error);
      // A turn with no input carries on from the history, so nothing is said or run twice.
      await this.#pause(Math.min(250 * 2 ** progress.retries++, 16_000));
    }
    const output = outputSchema && parseAnswer(progress.answer, outputSchema);
    return {
      content: progress.answer,
      ...(output !== undefined && { output }),
      nativeId: threadId,
      harnessVersion,
      model,
    };
  }

  async interrupt(): Promise<void> {
    const threadId = this.#thread?.id;
    const turnId = threadId && this.#turns.get(threadId);
    if (!turnId) throw new Error("No turn has begun.");
    await this.#server.call("turn/interrupt", { threadId, turnId });
  }

  async settle(): Promise<boolean> {
    // Subagents outlive the turn, and their mail to the main thread is kept only in memory.
    if (this.#hasSubagents) return false;
    if (this.#commands.size === 0) return true;
    const timer = setTimeout(() => void this.process.kill(), CLEAN_GRACE_MS);
    try {
      await this.#server.call("thread/backgroundTerminals/clean", { threadId: this.#thread?.id });
      while (this.#commands.size > 0) this.#track(await this.#server.next());
      return true;
    } finally {
      clearTimeout(timer);
    }
  }

  async #start(params: object): Promise<string> {
    try {
      return (await this.#server.call("turn/start", params)).turn.id;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new TurnholdError("invalid_request", `Codex refused the turn: ${error.reason}`);
    }
  }

  /** Ends early if the process does, which is how an abort reaches it. */
  #pause(ms: number): Promise<void> {
    const { child } = this.process;
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer);
        child.off("close", done);
        resolve();
      };
      const timer = setTimeout(done, this.process.pid === undefined ? 0 : ms);
      child.on("close", done);
    });
  }

  /** Reports notifications until the turn ends. A compaction's turn has no id that we know. */
  async #follow(turnId: string | undefined, progress: Progress): Promise<Turn> {
    const { report } = progress;
    for (;;) {
      const notification = await this.#server.next();
      this.#track(notification);
      const { method, params } = notification;
      const isOwn = params.threadId === progress.threadId;
      if (method === "turn/completed") {
        if (isOwn && params.turn.id === (turnId ?? params.turn.id)) return params.turn;
      } else if (method === "item/agentMessage/delta" && isOwn) {
        progress.streamed.add(params.itemId);
        await report.text(params.delta);
      } else if (method === "item/started" || method === "item/completed") {
        // A command that an earlier turn left running may complete during this one.
        if (this.#turns.get(params.threadId) !== params.turnId) continue;
        await this.#item(params.item, method === "item/completed", isOwn, progress);
      } else if (method === "thread/tokenUsage/updated") {
        // The total is repeated after a failed request, and replayed on a resume with an old turn's id.
        const total = usageOf(params.tokenUsage.total);
        const known = this.#totals.get(params.threadId);
        this.#totals.set(params.threadId, total);
        if (this.#turns.get(params.threadId) !== params.turnId) continue;
        const spent = known ? usageBeyond(total, known) : usageOf(params.tokenUsage.last);
        if (isOwn && spent.inputTokens > 0) progress.retries = 0;
        await report.usage(spent);
      } else if (method === "error" && isOwn && params.willRetry) {
        const status = statusOf(params.error);
        // Codex would retry even these.
        if (status !== undefined && status >= 400 && status < 500 && ![408, 409, 429].includes(status)) {
          throw failureOf(params.error);
        }
        progress.retries++;
      }
    }
  }

  async #item(item: Item, completed: boolean, isOwn: boolean, progress: Progress): Promise<void> {
    if (item.type === "agentMessage" && completed && isOwn) {
      progress.answer = item.text;
      if (!progress.streamed.has(item.id)) await progress.report.text(item.text);
    }
    const call = toolCallOf(item);
    if (!call) return;
    await progress.report.toolStarted(item.id, call.name, call.args);
    if (completed) await progress.report.toolCompleted(item.id, call.result, call.isError);
  }

  #track({ method, params }: Notification): void {
    if (params.threadId !== this.#thread?.id) this.#hasSubagents = true;
    if (method === "turn/started") this.#turns.set(params.threadId, params.turn.id);
    else if (method === "turn/completed") this.#turns.delete(params.threadId);
    else if (method === "item/completed") this.#commands.delete(params.item.id);
    else if (method === "item/started" && params.item.type === "commandExecution") this.#commands.add(params.item.id);
    else if (method === "item/started" && params.item.type === "subAgentActivity") this.#hasSubagents = true;
  }
}
