import type { Todo, Usage } from "../../core/turn.js";
import { addUsage, NO_USAGE } from "../../core/usage.js";
import type { TurnReport } from "../turn-report.js";
import type { Work } from "../unfinished-work.js";
import { usageBeyond } from "../usage.js";
import type { Activity } from "./activity.js";
import { CommandOutput } from "./command-output.js";
import type { Item, PlanStep, TurnError } from "./protocol.js";
import { RolloutTail } from "./rollout.js";
import type { Thread } from "./thread.js";
import { toolCallOf } from "./tool-calls.js";

/** Turns the notifications of one turn, its subagents' too, into events. */
export class CodexEvents {
  /** Grows whenever the model is heard from. */
  replies = 0;
  /** Retries since the model last answered. */
  retries = 0;
  /** Whether a script handed control back while it ran. Unless the model waits for it, nothing tells when it ends. */
  scriptYielded = false;
  readonly output: CommandOutput;
  readonly #report: TurnReport;
  readonly #threadId: string;
  readonly #activity: Activity;
  readonly #rollout: RolloutTail;
  /** The messages and calls that have been reported. */
  readonly #seen = new Set<string>();
  /** The messages that have begun and not ended. */
  readonly #open = new Set<string>();
  #ofThisReply: string[] = [];
  /** The scripts that have handed control back, by their cell, until the model sees their end. */
  readonly #scripts = new Map<string, string>();
  #ownUsage: Usage = NO_USAGE;
  #replyMadeCalls = false;

  constructor(report: TurnReport, thread: Thread, activity: Activity, maxOutputBytes: number) {
    this.output = new CommandOutput(report, maxOutputBytes);
    this.#threadId = thread.id;
    this.#activity = activity;
    this.#report = report;
    this.#rollout = new RolloutTail(thread.path);
  }

  get runningScripts(): Work[] {
    return [...this.#scripts].map(([cell, description]) => ({ id: `script cell ${cell}`, description }));
  }

  async text(threadId: string, id: string, text: string): Promise<void> {
    this.#seen.add(id);
    if (threadId !== this.#threadId) {
      return this.#report.aside("subagentText", id, text, this.#activity.parentCallOf(threadId));
    }
    this.#open.add(id);
    await this.#report.text({ id, message: id }, text);
  }

  async reasoning(threadId: string, id: string, part: number | undefined, text: string): Promise<void> {
    this.#seen.add(id);
    if (this.#isShown(threadId))
      await this.#report.aside("reasoning", `${id} ${part}`, text, this.#activity.parentCallOf(threadId));
  }

  async todos(threadId: string, plan: readonly PlanStep[]): Promise<void> {
    const todos = plan.map(
      ({ step, status }): Todo => ({ text: step, status: status === "inProgress" ? "in_progress" : status }),
    );
    if (this.#isShown(threadId)) await this.#report.todos(todos, this.#activity.parentCallOf(threadId));
  }

  /** The model asks its user, which is a call that has no item. */
  asked(): void {
    this.#replyMadeCalls = true;
  }

  /** Codex keeps the messages that were complete, and forgets the rest. One that a filter ended is no answer either. */
  async streamBroke({ message, additionalDetails }: TurnError): Promise<void> {
    const wasFiltered = `${message} ${additionalDetails}`.includes("content_filter");
    await this.#report.retract([...this.#open, ...(wasFiltered ? this.#ofThisReply : [])]);
    this.#open.clear();
    this.#ofThisReply = [];
  }

  async item(threadId: string, item: Item, completed: boolean): Promise<void> {
    const isOwn = threadId === this.#threadId;
    const parentCallId = this.#activity.parentCallOf(threadId);
    if (item.type === "agentMessage" && completed) {
      const { id, text, phase } = item;
      if (!this.#seen.has(id)) await this.text(threadId, id, text);
      if (!isOwn) return;
      this.replies++;
      this.#open.delete(id);
      this.#ofThisReply.push(id);
      if (phase === "commentary") this.#report.said.markNarration(id);
    } else if (item.type === "reasoning" && completed && !this.#seen.has(item.id)) {
      for (const [part, text] of item.summary.entries()) await this.reasoning(threadId, item.id, part, text);
    } else if (item.type === "contextCompaction" && this.#isShown(threadId)) {
      await this.#report.compaction(completed ? "completed" : "started", parentCallId);
    }
    // Its query is empty until then.
    if (item.type === "webSearch" && !completed) return;
    const isParent = "agentThreadId" in item && this.#activity.parentCallOf(item.agentThreadId) === item.id;
    const call = toolCallOf(item, isParent);
    if (!call) return;
    this.#replyMadeCalls ||= isOwn && !this.#seen.has(item.id);
    this.#seen.add(item.id);
    await this.#report.toolStarted(item.id, call.name, call.args, parentCallId);
    if (!completed) return;
    await this.output.end(item.id);
    await this.#report.toolCompleted(item.id, call.result, call.isError);
  }

  /** Codex reports a reply's tokens once that reply's calls have finished. */
  async usage(spent: Usage, total: Usage, isOwn: boolean): Promise<void> {
    if (isOwn && spent.inputTokens > 0) {
      this.retries = 0;
      this.#ofThisReply = [];
      this.replies++;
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

  /** A thread that no call started, such as a reviewer's, must not pass for the main one. */
  #isShown(threadId: string): boolean {
    return threadId === this.#threadId || this.#activity.parentCallOf(threadId) !== undefined;
  }

  async #reportSilentCalls(inputTokens?: number): Promise<void> {
    for (const [id, { name, args, result, isError }] of await this.#rollout.advance(inputTokens)) {
      const cell = /^Script running with cell ID (\S+)/.exec(result)?.[1];
      this.scriptYielded ||= cell !== undefined;
      if (name === "exec" && cell) this.#scripts.set(cell, String(args.input));
      if (name === "wait" && !cell) this.#scripts.delete(String(args.cell));
      if (name === "wait") continue;
      // A script is shown by the calls that it makes, and as itself only when there are none to show.
      const madeCalls = this.#replyMadeCalls || result.includes("blocked by PreToolUse hook");
      if (this.#seen.has(id) || (name === "exec" && madeCalls)) continue;
      await this.#report.toolStarted(id, name, args);
      await this.#report.toolCompleted(id, result, isError);
    }
    this.#replyMadeCalls = false;
  }
}
