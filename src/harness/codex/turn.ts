import { once } from "node:events";
import { replyRefused, TurnholdError } from "../../core/errors.js";
import { stoppedByHook } from "../live-harness.js";
import { parseAnswer } from "../schemas/openai.js";
import type { TurnRequest, TurnResult } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { AnsweredTurn, Work } from "../unfinished-work.js";
import type { Activity } from "./activity.js";
import { type AppServer, AppServerError } from "./app-server.js";
import { CodexEvents } from "./events.js";
import { failureOf, isHopeless, isWorthRetrying } from "./failure.js";
import type { CodexGate } from "./gate.js";
import type { AppServerTurn } from "./protocol.js";
import { developerMessage, type Thread } from "./thread.js";

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 16_000;

/** What a turn needs of its process. */
export interface CodexLink {
  server: AppServer;
  gate: CodexGate;
  thread: Thread;
  activity: Activity;
  retries: number;
  /** Of `turn/start`, but for the input. */
  params: object;
}

/** One turn of ours. To Codex it may be several: a retry, a compaction and a note each start another. */
export class CodexTurn implements AnsweredTurn {
  readonly isPaused = false;
  readonly mayGoOn = true;
  readonly #link: CodexLink;
  readonly #request: TurnRequest;
  readonly #report: TurnReport;
  readonly #events: CodexEvents;
  /** What the last hook that refused something said. */
  #hookReason: string | undefined;

  constructor(link: CodexLink, request: TurnRequest, report: TurnReport) {
    this.#link = link;
    this.#request = request;
    this.#report = report;
    this.#events = new CodexEvents(report, link.thread);
  }

  async answer(input: object[]): Promise<void> {
    await this.#complete(input);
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

  async end(): Promise<TurnResult> {
    const { gate, thread, activity } = this.#link;
    await gate.end();
    for (const warning of activity.warnings) await this.#report.warn(warning);
    activity.lingers ||= this.#events.scriptYielded;
    const { answer, lastMessage } = this.#report.said;
    const { outputSchema } = this.#request;
    const output = outputSchema && parseAnswer(lastMessage, outputSchema);
    return {
      content: outputSchema ? lastMessage : answer || lastMessage,
      ...(output !== undefined && { output }),
      nativeId: thread.id,
      harnessVersion: thread.harnessVersion,
      model: thread.model,
    };
  }

  /** A turn with no input carries on from the history, so a retry says and runs nothing twice. */
  async #complete(first: object[] | "compact"): Promise<void> {
    const events = this.#events;
    let repliesAtCompaction: number | undefined;
    for (let input = first; ; input = first === "compact" ? first : []) {
      const { status, error } = await this.#follow(await this.#start(input));
      await events.complete();
      if (status === "completed") return;
      if (!error && this.#hookReason !== undefined)
        throw stoppedByHook("stopped Codex before it had answered", this.#hookReason);
      if (!error) throw new TurnholdError("harness_failed", `Codex ended the turn as ${status}. Try it again.`);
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
  async #start(input: object[] | "compact"): Promise<string | undefined> {
    const { server, thread, params } = this.#link;
    try {
      if (input !== "compact") return (await server.call("turn/start", { ...params, input })).turn.id;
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

  /** Reports notifications until Codex's turn ends. */
  async #follow(turnId: string | undefined): Promise<AppServerTurn> {
    const { server, gate, thread, activity } = this.#link;
    const events = this.#events;
    let ended: AppServerTurn | undefined;
    for (;;) {
      const notification = await server.next();
      const { method, params } = notification;
      // A command may end after the turn of Codex's that began it, while the model answers a note.
      const wasRunning = "item" in params && activity.has(params.item.id);
      activity.observe(notification);
      const isOwn = "threadId" in params && params.threadId === thread.id;
      // Not so for the total that a resume replays, or a command that an earlier turn left running.
      const isCurrent = "turnId" in params && activity.turnOf(params.threadId) === params.turnId;
      if (method === "turn/completed") {
        if (isOwn && params.turn.id === (turnId ?? params.turn.id)) {
          ended = params.turn;
          // Ending now would withdraw a subagent's question to a person, or cut short the call that they approved.
          if (ended.status !== "completed" || !gate.subagentHasAsked) return ended;
        }
        if (ended && !activity.hasTurns) return ended;
      } else if (method === "thread/tokenUsage/updated") {
        const { spent, total } = activity.count(params.threadId, params.tokenUsage);
        if (isCurrent) await events.usage(spent, total, isOwn);
      } else if (method === "error" && isOwn) {
        await events.streamBroke(params.error);
        if (params.willRetry && isHopeless(params.error)) throw failureOf(params.error);
        if (params.willRetry) events.retries++;
      } else if (method === "hook/completed" && isOwn) {
        const { status, entries } = params.run;
        if (status === "blocked" || status === "stopped") this.#hookReason = entries.map(({ text }) => text).join(" ");
      } else if (method === "item/agentMessage/delta" && isOwn) {
        await events.delta(params.itemId, params.delta);
      } else if ((method === "item/started" || method === "item/completed") && (isCurrent || wasRunning)) {
        gate.observe(params.item);
        await events.item(params.item, method === "item/completed", isOwn);
      }
    }
  }
}
