import { once } from "node:events";
import { replyRefused, TurnholdError } from "../../core/errors.js";
import { stoppedByHook } from "../live-harness.js";
import { parseAnswer } from "../schemas/openai.js";
import type { TurnRequest, TurnResult } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { AnsweredTurn, Work } from "../unfinished-work.js";
import type { Activity } from "./activity.js";
import { type AppServer, AppServerError } from "./app-server.js";
import type { CodexAsking } from "./asking.js";
import { CodexEvents } from "./events.js";
import { failureOf, isHopeless, isWorthRetrying, refusesSummaries } from "./failure.js";
import type { CodexGate } from "./gate.js";
import {
  type AppServerTurn,
  type InputPart,
  type Item,
  type Notification,
  OUTPUT_DELTA,
  QUESTION_REQUEST,
} from "./protocol.js";
import type { CodexSteers } from "./steers.js";
import { developerMessage, type Thread } from "./thread.js";

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 16_000;

/** What a turn needs of its process. */
export interface CodexLink {
  server: AppServer;
  gate: CodexGate;
  thread: Thread;
  activity: Activity;
  steers: CodexSteers;
  asking: CodexAsking;
  /** Aborts at an interrupt. */
  stopped: AbortSignal;
  retries: number;
  /** Of `turn/start`, but for the input. */
  params: object;
}

/** One turn of ours. To Codex it may be several: a retry, a compaction, a note and a late message each start another. */
export class CodexTurn implements AnsweredTurn {
  readonly #link: CodexLink;
  readonly #request: TurnRequest;
  readonly #report: TurnReport;
  readonly #events: CodexEvents;
  /** What the last hook that refused something said. */
  #hookReason: string | undefined;
  #withoutSummaries = false;
  /** Whether the latest turn of Codex's put a message of the user's in the conversation. */
  #tookInput = false;
  /** How often the model had been heard from when that turn last read a steering message. */
  #repliesAtSteer: number | undefined;

  constructor(link: CodexLink, request: TurnRequest, report: TurnReport) {
    this.#link = link;
    this.#request = request;
    this.#report = report;
    this.#events = new CodexEvents(report, link.thread, link.activity, request.maxToolOutputBytes);
  }

  get isPaused(): boolean {
    return this.#link.asking.deferred !== undefined;
  }

  get mayGoOn(): boolean {
    return !this.isPaused;
  }

  async answer(input: InputPart[]): Promise<void> {
    await this.#complete(input);
    if (this.isPaused) return;
    const isBlank = !this.#report.madeCalls && !this.#report.said.lastMessage && !this.#request.resumed;
    // Codex drops the part of a reply in which a model declines.
    if (this.#events.replies > 0 && isBlank) throw replyRefused("its reply had no text and no call");
    if (this.#events.replies > 0) return;
    if (this.#hookReason !== undefined) throw stoppedByHook("kept the prompt from the model", this.#hookReason);
    throw new TurnholdError("harness_failed", "Codex ended the turn without asking the model. Try it again.");
  }

  compact(): Promise<void> {
    return this.#complete("compact");
  }

  running(): Work[] {
    return [...this.#link.activity.running, ...this.#events.runningScripts];
  }

  async addNote(note: string): Promise<void> {
    const { server, thread } = this.#link;
    await server.call("thread/inject_items", { threadId: thread.id, items: [developerMessage(note)] });
  }

  async tell(note: string): Promise<void> {
    await this.addNote(note);
    await this.#complete([]);
  }

  async answerSteers(): Promise<void> {
    // A message that comes as a turn ends can be put in the conversation with no request after it.
    while (this.mayGoOn && ((await this.#link.steers.hasUnread()) || this.#repliesAtSteer === this.#events.replies)) {
      await this.#complete([]);
    }
  }

  async end(): Promise<TurnResult> {
    const { gate, thread, activity, asking } = this.#link;
    const { deferred } = asking;
    await gate.end();
    for (const warning of activity.warnings) await this.#report.warn(warning);
    activity.lingers ||= this.#events.scriptYielded;
    const { answer, lastMessage } = this.#report.said;
    const { outputSchema } = this.#request;
    const output = outputSchema && !deferred ? parseAnswer(lastMessage, outputSchema) : undefined;
    return {
      content: outputSchema ? lastMessage : answer || lastMessage,
      ...(output !== undefined && { output }),
      nativeId: thread.id,
      harnessVersion: thread.harnessVersion,
      model: thread.model,
      ...(deferred && { deferred }),
    };
  }

  /** A turn with no input carries on from the history, so a retry says and runs nothing twice. */
  async #complete(first: InputPart[] | "compact"): Promise<void> {
    const events = this.#events;
    const { steers, asking } = this.#link;
    let repliesAtCompaction: number | undefined;
    for (let input = first; ; ) {
      const ended = await this.#follow(await this.#start(input));
      await steers.turnEnded(ended?.status === "completed");
      await events.complete();
      if (!ended) return;
      const { status, error } = ended;
      // A change of model begins with a compaction, which can fail before the prompt is in the conversation.
      if (input !== "compact" && (this.#tookInput || status === "completed")) input = [];
      if (status === "completed" && asking.answeredLate) continue;
      if (status === "completed") return;
      if (!error && this.#hookReason !== undefined)
        throw stoppedByHook("stopped Codex before it had answered", this.#hookReason);
      if (!error) throw new TurnholdError("harness_failed", `Codex ended the turn as ${status}. Try it again.`);
      if (refusesSummaries(error) && !this.#withoutSummaries) {
        this.#withoutSummaries = true;
        continue;
      }
      // Codex compacts ahead of the limit that it knows of, but gives up when the model finds the context full.
      const isFull = error.codexErrorInfo === "contextWindowExceeded";
      if (isFull && first !== "compact" && repliesAtCompaction !== events.replies) {
        await this.compact();
        repliesAtCompaction = events.replies;
        continue;
      }
      if (!isWorthRetrying(error) || events.retries >= this.#link.retries) throw failureOf(error);
      await this.#pause(Math.min(FIRST_RETRY_MS * 2 ** events.retries++, LONGEST_RETRY_MS));
    }
  }

  /** A compaction's turn has no id that we know. */
  async #start(own: InputPart[] | "compact"): Promise<string | undefined> {
    const { server, thread, params, steers, asking, stopped } = this.#link;
    const input = own === "compact" ? undefined : await steers.startWith(own);
    // It lasts for the life of the process.
    const summary = this.#withoutSummaries && { summary: "none" };
    stopped.throwIfAborted();
    [this.#tookInput, this.#repliesAtSteer, asking.answeredLate] = [false, undefined, false];
    try {
      if (input) return (await server.call("turn/start", { ...params, ...summary, input })).turn.id;
      await server.call("thread/compact/start", { threadId: thread.id });
      return undefined;
    } catch (error) {
      if (!(error instanceof AppServerError)) throw error;
      throw new TurnholdError("invalid_request", `Codex refused the turn: ${error.detail}`);
    }
  }

  /** Ends early if the process does, which is how an abort reaches it. */
  async #pause(ms: number): Promise<void> {
    const { child, pid } = this.#link.server.process;
    if (pid !== undefined) await once(child, "close", { signal: AbortSignal.timeout(ms) }).catch(() => {});
  }

  /** Reports notifications until Codex's turn ends. Returns nothing if it is left waiting at a question instead. */
  async #follow(turnId: string | undefined): Promise<AppServerTurn | undefined> {
    const { server, gate, thread, activity, steers, asking } = this.#link;
    let ended: AppServerTurn | undefined;
    for (;;) {
      const notification = await server.next();
      if (notification) await this.#observe(notification);
      else if (asking.deferred) return undefined;
      if (notification && "turn" in notification.params && notification.params.threadId === thread.id) {
        const { turn } = notification.params;
        if (notification.method === "turn/started" && turn.id === turnId) await steers.sendTo(thread.id, turn.id);
        if (notification.method === "turn/completed" && turn.id === (turnId ?? turn.id)) ended = turn;
      }
      // Ending now would withdraw a script's or a subagent's question to a person, or cut short the call that they approved.
      const isAwaited = asking.isWaiting || (gate.subagentHasAsked && activity.hasTurns);
      if (ended && (ended.status !== "completed" || !isAwaited)) return ended;
    }
  }

  async #observe(notification: Notification): Promise<void> {
    const { server, thread, activity, asking } = this.#link;
    const events = this.#events;
    const { method, params } = notification;
    // A command may end after the turn of Codex's that began it, while the model answers a note.
    const wasRunning = "item" in params && activity.has(params.item.id);
    activity.observe(notification);
    const isOwn = "threadId" in params && params.threadId === thread.id;
    // Not so for the total that a resume replays, or a command that an earlier turn left running.
    const isCurrent = "turnId" in params && activity.turnOf(params.threadId) === params.turnId;
    if (method === "thread/tokenUsage/updated") {
      const { spent, total } = activity.count(params.threadId, params.tokenUsage);
      if (isCurrent) await events.usage(spent, total, isOwn);
    } else if (method === "error" && isOwn) {
      await events.streamBroke(params.error);
      if (params.willRetry && isHopeless(params.error)) throw failureOf(params.error);
      if (params.willRetry) events.retries++;
    } else if (method === "hook/completed" && isOwn) {
      const { status, entries } = params.run;
      if (status === "blocked" || status === "stopped") this.#hookReason = entries.map(({ text }) => text).join(" ");
    } else if (method === "item/agentMessage/delta") {
      await events.text(params.threadId, params.itemId, params.delta);
    } else if (method === "item/reasoning/summaryTextDelta" || method === "item/reasoning/textDelta") {
      await events.reasoning(params.threadId, params.itemId, params.summaryIndex, params.delta);
    } else if (method === "turn/plan/updated") {
      await events.todos(params.threadId, params.plan);
    } else if (method === OUTPUT_DELTA) {
      if (!events.output.add(params.itemId, params.delta)) server.mutedCommands.add(params.itemId);
    } else if (method === QUESTION_REQUEST) {
      events.asked();
      asking.serve(notification.id, params);
    } else if ((method === "item/started" || method === "item/completed") && (isCurrent || wasRunning)) {
      await this.#item(params.threadId, params.item, method === "item/completed");
    }
  }

  async #item(threadId: string, item: Item, completed: boolean): Promise<void> {
    const { gate, thread, steers, asking } = this.#link;
    gate.observe(item);
    if (item.type === "userMessage" && threadId === thread.id) {
      this.#tookInput = true;
      if (await steers.read(item.content)) this.#repliesAtSteer = this.#events.replies;
    }
    // Codex makes a message of a question that it does not wait for. That one has had its answer.
    if (!asking.hasAsked(item.id)) await this.#events.item(threadId, item, completed);
  }
}
