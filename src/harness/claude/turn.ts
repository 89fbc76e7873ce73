import type * as Sdk from "@anthropic-ai/claude-agent-sdk";
import { TurnholdError } from "../../core/errors.js";
import { stoppedByHook } from "../live-harness.js";
import type { TurnRequest, TurnResult } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { AnsweredTurn, Work } from "../unfinished-work.js";
import type { BackgroundTasks } from "./background-tasks.js";
import { type CallFacts, ClaudeEvents } from "./events.js";
import { failureOf, limitReached } from "./failure.js";
import type { ClaudeSteers } from "./steers.js";

/** How long Claude Code may take to act on a task's end. It passes on all but a few, at once. */
const NEWS_GRACE_MS = 5000;

/** It calls other endings a success too. A Stop hook runs only once the model has answered. */
const WHOLE_ENDINGS: readonly Sdk.TerminalReason[] = ["completed", "stop_hook_prevented", "tool_deferred"];

const ANSWER_EARLIER =
  "<turn_note>A hook kept the user's last message from you. Go on with what came before it.</turn_note>";

/** What a turn needs of its process. */
export interface ClaudeLink extends CallFacts {
  tasks: BackgroundTasks;
  maxTurns: number | undefined;
  steers: ClaudeSteers;
  /** Undefined if no message came in time, or before a steering message did. */
  next(ms?: number): Promise<Sdk.SDKMessage | undefined>;
  /** Returns the message's id. */
  sendNote(text: string): string;
  /** Counts what the turn has spent up to this result, and says whether that is over its budget. */
  count(result: Sdk.SDKResultMessage, events: ClaudeEvents): Promise<boolean>;
  resultOf(result: Sdk.SDKResultSuccess): Omit<TurnResult, "content">;
}

/** One turn of ours. To Claude Code it may be several, each with a result: news of a background task, or a late message, starts another. */
export class ClaudeTurn implements AnsweredTurn {
  readonly #link: ClaudeLink;
  readonly #request: TurnRequest;
  readonly #report: TurnReport;
  readonly #events: ClaudeEvents;
  #last: Sdk.SDKResultSuccess | undefined;
  #structured: Sdk.SDKResultSuccess | undefined;
  #roundTrips = 0;
  #cause: Sdk.SDKAssistantMessageError | undefined;
  #stopReason: string | undefined;
  /** The conversation ends in something that the model has not been asked about. */
  #owesAnswer = false;

  constructor(link: ClaudeLink, request: TurnRequest, report: TurnReport) {
    this.#link = link;
    this.#request = request;
    this.#report = report;
    this.#events = new ClaudeEvents(report, link);
  }

  get isPaused(): boolean {
    return this.#last?.deferred_tool_use !== undefined;
  }

  get mayGoOn(): boolean {
    return !this.isPaused && this.#roundTrips < (this.#link.maxTurns ?? Number.POSITIVE_INFINITY);
  }

  /**
   * Reads up to the answer to the prompt with this id. A turn that is taken up has no prompt. `isHeld` is for a prompt
   * that only joins the conversation, since steering messages follow it.
   */
  async answer(uuid: string | undefined, isHeld: boolean): Promise<void> {
    const result = await this.#resultFor(uuid);
    const wasAsked = result.num_turns > 0 || result.deferred_tool_use || this.#report.spent.inputTokens > 0;
    this.#owesAnswer ||= isHeld && this.#stopReason === undefined;
    if (this.#owesAnswer) return this.answerSteers();
    if (wasAsked) return;
    if (this.#stopReason !== undefined) throw stoppedByHook("kept the prompt from the model", this.#stopReason);
    const said = result.result.slice(0, 1000) || "it gave no reason";
    throw new TurnholdError("harness_failed", `Claude Code ended the turn without asking the model: ${said}`);
  }

  async answerSteers(): Promise<void> {
    const { steers } = this.#link;
    while (this.mayGoOn && steers.areWaiting) {
      while (steers.areRecalled) await this.#step(await this.#link.next());
      this.#stopReason = undefined;
      const { id, isHeld } = steers.prompt();
      const { num_turns: roundTrips } = await this.#resultFor(id);
      this.#owesAnswer ||= isHeld && roundTrips === 0 && this.#stopReason === undefined;
    }
    if (!this.#owesAnswer || this.isPaused) return;
    if (!this.mayGoOn) throw limitReached("maxTurns");
    if (steers.isClosed)
      throw new TurnholdError("harness_failed", "The turn was stopped before the model had answered.");
    this.#owesAnswer = false;
    await this.tell(ANSWER_EARLIER);
  }

  running(): Work[] {
    return this.#link.tasks.running;
  }

  async awaitNews(ms: number): Promise<boolean> {
    const { tasks, steers } = this.#link;
    const until = performance.now() + ms;
    for (let newsDue: number | undefined; ; ) {
      if (steers.areWaiting && !tasks.mayGoOn) return this.answerSteers().then(() => true);
      const now = performance.now();
      newsDue = tasks.hasNews ? (newsDue ?? now + NEWS_GRACE_MS) : undefined;
      const left = (newsDue ?? (tasks.running.length > 0 ? until : now)) - now;
      if (!tasks.mayGoOn && left <= 0) return false;
      const message = await this.#link.next(tasks.mayGoOn ? undefined : left);
      if (!message && !steers.areWaiting) return false;
      if (!(await this.#step(message))) continue;
      if (this.#owesAnswer) await this.answerSteers();
      return true;
    }
  }

  async tell(note: string): Promise<void> {
    await this.#resultFor(this.#link.sendNote(note));
    if (this.#owesAnswer) await this.answerSteers();
  }

  async end(): Promise<TurnResult> {
    const last = this.#last as Sdk.SDKResultSuccess;
    const structured = this.#structured;
    return {
      content: structured?.result ?? (this.#report.said.answer || last.result),
      ...(structured && { output: structured.structured_output }),
      ...this.#link.resultOf(last),
    };
  }

  async #resultFor(uuid: string | undefined): Promise<Sdk.SDKResultSuccess> {
    for (;;) {
      const message = (await this.#link.next()) as Sdk.SDKMessage;
      await this.#take(message);
      if (message.type !== "result") continue;
      // News of a task can get ahead of a note. Ahead of the prompt, it is what an earlier process left.
      const result = this.#last || answers(message, uuid) ? await this.#accept(message) : undefined;
      if (result && (this.isPaused || answers(message, uuid))) return result;
    }
  }

  /** True for a result. */
  async #step(message: Sdk.SDKMessage | undefined): Promise<boolean> {
    if (message) await this.#take(message);
    if (message?.type === "result") await this.#accept(message);
    return message?.type === "result";
  }

  async #take(message: Sdk.SDKMessage): Promise<void> {
    await this.#link.steers.observe(message);
    await this.#events.add(message);
    if (message.type === "assistant" && !message.parent_tool_use_id) this.#cause = message.error;
    if (message.type === "system" && message.subtype === "informational" && message.prevent_continuation) {
      this.#stopReason = message.content.replace(/\s*Original prompt:[\s\S]*/, "");
    }
  }

  async #accept(result: Sdk.SDKResultMessage): Promise<Sdk.SDKResultSuccess> {
    const isOverBudget = await this.#link.count(result, this.#events);
    const failure = failureOf(result, this.#cause, this.#request);
    if (failure || result.subtype !== "success") throw failure;
    if (isOverBudget) throw limitReached("maxBudgetUsd");
    const { steers } = this.#link;
    const wasCutIn = steers.hasCutIn;
    steers.hasCutIn = false;
    this.#owesAnswer = wasCutIn || (this.#owesAnswer && result.num_turns === 0);
    if (result.terminal_reason === "hook_stopped" && !wasCutIn)
      throw stoppedByHook("stopped Claude before it had answered", this.#stopReason);
    if (result.terminal_reason && !wasCutIn && !WHOLE_ENDINGS.includes(result.terminal_reason)) {
      const cause = `Claude Code stopped before it had finished (${result.terminal_reason}).`;
      throw new TurnholdError("harness_failed", `${cause} Try the turn again.`);
    }
    this.#roundTrips += result.num_turns;
    // Claude Code's own count starts again with each of its turns.
    if (this.#last && this.#roundTrips > (this.#link.maxTurns ?? Number.POSITIVE_INFINITY))
      throw limitReached("maxTurns");
    if (!this.#last || result.num_turns > 0) this.#last = result;
    if (result.structured_output !== undefined) this.#structured = result;
    return result;
  }
}

/** A failure to start answers no prompt in particular, but ends this one. */
function answers(result: Sdk.SDKResultMessage, uuid: string | undefined): boolean {
  if (uuid === undefined) return result.origin?.kind !== "task-notification";
  if (result.user_message_uuid === uuid || result.user_message_uuids?.includes(uuid)) return true;
  return result.subtype !== "success" && !result.user_message_uuid && !result.origin;
}
