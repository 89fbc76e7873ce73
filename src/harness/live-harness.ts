import { mkdirSync, statSync } from "node:fs";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { TurnholdError } from "../core/errors.js";
import type { EmitTurnEvent } from "../core/turn.js";
import { stampOf } from "./config-files.js";
import type { TurnState } from "./harness.js";
import { type ComputerDirs, computerDirs, type Harness, type HarnessPlace } from "./harness.js";
import type { HarnessProcess } from "./harness-process.js";
import { HostCalls } from "./host-calls.js";
import type { SharedSettings } from "./settings.js";
import { checkServerNames } from "./tool-server.js";
import type { ConversationInfo, SteerInput, TurnHost, TurnRequest, TurnResult } from "./turn.js";
import { TurnReport } from "./turn-report.js";
import { TurnSteers } from "./turn-steers.js";
import { type AnsweredTurn, seeWorkThrough, type Work, WorkSeen, warnOfKilled } from "./unfinished-work.js";

export const DEFAULT_MODEL_RETRIES = 4;

/** How long an interrupted harness may take to record that and report its usage, before it is killed. */
const INTERRUPT_GRACE_MS = 700;

const CATCH_UP_MS = 100;
const CUT_SHORT = "The turn ended before this call did.";

export function conversationMissing(nativeId: string, detail: string): TurnholdError {
  return new TurnholdError(
    "native_state_missing",
    `The conversation ${nativeId} cannot be continued: ${detail}. Restore its transcript, or start a new session.`,
  );
}

export function stoppedByHook(what: string, reason: string | undefined): TurnholdError {
  const why = reason?.trim() ? ` (${reason.trim().slice(0, 1000)})` : "";
  return new TurnholdError(
    "stopped_by_hook",
    `A hook ${what}${why}. Change the request, or the hook in the settings of the workspace or of HOME.`,
  );
}

export function serverMissing(name: string): string {
  return `The MCP server ${JSON.stringify(name)} could not be started or reached, so the agent lacked its tools`;
}

/** One process of a harness, serving one conversation. Everything that it waits for fails when the process dies. */
export interface LiveConversation {
  readonly process: HarnessProcess;
  readonly info: ConversationInfo | undefined;
  readonly lastMessageId?: string | undefined;
  running(): Work[];
  /** Resolves when the turn has read all that the process has written, if reading can wait on anything but events. */
  drained?(): Promise<void>;
  /** Resolves with the first answer. */
  turn(request: TurnRequest, report: TurnReport, host: TurnHost): Promise<AnsweredTurn>;
  /** Has the running turn read these at its next step. It reports each as it does, and must not end before. */
  steer(steers: SteerInput[]): Promise<void>;
  /** Asks the running turn to stop, which makes `turn` reject. Rejects if there is nothing to ask yet. */
  interrupt(): Promise<void>;
  /** Ends background work, and says whether the process is now as good as a new one. */
  settle(): Promise<boolean>;
}

interface Live {
  conversation: LiveConversation;
  fixed: string;
  nativeId?: string;
}

/** The life of a harness's process, the same for both: when it is reused, interrupted and replaced. */
export abstract class LiveHarness<Settings extends SharedSettings, HostOptions> implements Harness<Settings> {
  protected readonly place: HarnessPlace;
  protected readonly hostOptions: Partial<HostOptions>;
  #live: Live | undefined;
  #running: { closing: AbortController; result: Promise<TurnResult> } | undefined;
  /** It outlasts its process, so that a turn which was stopped can still say where it was. */
  #latest: { report: TurnReport; conversation: LiveConversation } | undefined;
  /** Two processes must never write one transcript, so the next waits for the last one's end. */
  #retiring: Promise<unknown> = Promise.resolve();

  constructor(place: HarnessPlace, hostOptions: Partial<HostOptions> = {}) {
    this.place = place;
    this.hostOptions = hostOptions;
  }

  /** Starts the process, without waiting for it to be ready. */
  protected abstract start(request: TurnRequest<Settings>): Promise<LiveConversation>;

  /** The parts of a request that a process cannot change once it has started. */
  protected abstract fixedAtStart(request: TurnRequest<Settings>): unknown;

  /** The files and folders that a process in a computer is configured by. */
  protected abstract configPaths(dirs: ComputerDirs): string[];

  get pid(): number | undefined {
    return this.#live?.conversation.process.pid;
  }

  get state(): TurnState {
    const { report, conversation } = this.#latest ?? {};
    return {
      conversation: conversation?.info,
      answer: report?.said.answer ?? "",
      hasOpenCalls: report?.hasOpenCalls ?? false,
      lastMessageId: conversation?.lastMessageId,
    };
  }

  running(): Work[] {
    return [...(this.#latest?.conversation.running() ?? []), ...this.#orphans()];
  }

  async catchUp({ withCalls }: { withCalls: boolean }): Promise<void> {
    const { report, conversation } = this.#latest ?? {};
    // A harness can send its next request before it has told of the last call's end.
    const deadline = performance.now() + CATCH_UP_MS;
    while (withCalls && report?.hasOpenCalls && performance.now() < deadline) await sleep(2);
    await setImmediate();
    await Promise.race([conversation?.drained?.(), sleep(CATCH_UP_MS)]);
    await report?.caughtUp();
  }

  async turn(
    request: TurnRequest<Settings>,
    emit: EmitTurnEvent,
    signal: AbortSignal,
    host?: TurnHost,
  ): Promise<TurnResult> {
    if (this.#running) throw new TurnholdError("internal_error", "A harness runs one turn at a time.");
    this.#latest = undefined;
    signal.throwIfAborted();
    if (!request.prompt.trim() && !request.deferred) {
      throw new TurnholdError("invalid_request", "The prompt is blank. Give it some text.");
    }
    const closing = new AbortController();
    const abort = (): void => closing.abort(signal.reason);
    signal.addEventListener("abort", abort);
    const report = new TurnReport(emit, request.followsText, request.resumed?.answer);
    const calls = new HostCalls(host, report, closing);
    this.#running = { closing, result: this.#turn(request, report, { calls, host }, closing) };
    try {
      return await this.#running.result;
    } finally {
      signal.removeEventListener("abort", abort);
      this.#running = undefined;
    }
  }

  async settle(): Promise<void> {
    const live = this.#live;
    if (!live) return;
    const { conversation } = live;
    const idle = conversation.process.pid !== undefined && (await conversation.settle().catch(() => false));
    if (!idle && this.#live === live) await this.#retire("kill");
  }

  async close(): Promise<void> {
    this.#running?.closing.abort(new TurnholdError("closed", "The agent was closed during the turn."));
    await this.#running?.result.catch(() => {});
    await this.settle();
    await this.#retire("close");
  }

  async #turn(
    request: TurnRequest<Settings>,
    report: TurnReport,
    { calls, host }: { calls: HostCalls; host: TurnHost | undefined },
    closing: AbortController,
  ): Promise<TurnResult> {
    const { signal } = closing;
    const steers = new TurnSteers(host, request, async (given) => this.#live?.conversation.steer(given));
    let grace: NodeJS.Timeout | undefined;
    const interrupt = (): void => {
      steers.end();
      report.stopWaiting();
      const conversation = this.#live?.conversation;
      const kill = (): void => void conversation?.process.kill();
      conversation?.interrupt().catch(kill);
      grace = setTimeout(kill, INTERRUPT_GRACE_MS);
    };
    signal.addEventListener("abort", interrupt);
    if (request.deferred) report.takeUp(request.deferred.id);
    try {
      const live = await this.#liveFor(request);
      signal.throwIfAborted();
      this.#latest = { report, conversation: live.conversation };
      live.conversation.process.keepHostAlive(true);
      const answering = live.conversation.turn(request, report, calls);
      steers.listen().catch((error: unknown) => closing.abort(error));
      const answered = await answering;
      let left: Work[] = [];
      const seen = new WorkSeen();
      await steers.seeThrough(async () => {
        if (answered.mayGoOn) await answered.answerSteers();
        left = await seeWorkThrough(answered, () => (report.madeCalls ? this.#orphans() : []), request, report, seen);
        return answered.mayGoOn;
      });
      await warnOfKilled(left, answered, report);
      const result = await answered.end();
      if (result.deferred) report.handOver(result.deferred.id);
      const unanswered = calls.end();
      for (const id of unanswered) await report.toolCompleted(id, CUT_SHORT, true);
      // Only a new process takes up a deferred call, and none may be left waiting for an answer.
      if (result.deferred || unanswered.length > 0) await this.#retire("kill");
      await report.completeRunningTools("Still running when the turn ended, and so killed.", true);
      signal.throwIfAborted();
      live.nativeId = result.nativeId;
      live.conversation.process.keepHostAlive(false);
      return result;
    } catch (error) {
      steers.end();
      calls.end();
      // Whatever a failed turn left behind (commands, a pending retry, queued input) goes with its process.
      await this.#retire("kill");
      await report.completeRunningTools(CUT_SHORT, true).catch(() => {});
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(grace);
    }
  }

  #orphans(): Work[] {
    const orphans = this.place.orphans?.(this.pid) ?? [];
    return orphans.map(({ pid, command }) => ({ id: `process ${pid}`, description: command }));
  }

  async #liveFor(request: TurnRequest<Settings>): Promise<Live> {
    const { hostTools = [], approvals = false, withoutFilePrograms = false, allowedHosts } = request;
    const { questions = false, readOnly = false } = request;
    const dirs = computerDirs(this.place);
    // A warm turn must see what a cold one would, such as a skill that the last turn wrote.
    const files = dirs && stampOf(this.configPaths(dirs));
    const fixed = JSON.stringify([
      this.fixedAtStart(request),
      hostTools,
      [approvals, questions, readOnly],
      withoutFilePrograms,
      [allowedHosts, request.reachesRepository],
      files,
    ]);
    await this.settle();
    if (this.#live?.fixed === fixed && this.#live.nativeId === request.nativeId) return this.#live;
    await this.#retire("close");
    checkServerNames(Object.keys(request.settings.mcpServers ?? {}));
    const { cwd, stateDir } = this.place;
    if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
      throw new TurnholdError(
        "invalid_settings",
        `The working directory ${cwd} is not a folder. Create it, or set cwd.`,
      );
    }
    if (stateDir) mkdirSync(stateDir, { recursive: true, mode: 0o700 });
    this.#live = { conversation: await this.start(request), fixed };
    return this.#live;
  }

  async #retire(how: "kill" | "close"): Promise<void> {
    const process = this.#live?.conversation.process;
    this.#live = undefined;
    // A computer keeps none of the files that an orderly exit would remove.
    if (process) this.#retiring = process[this.place.sandboxed ? "kill" : how]();
    await this.#retiring;
  }
}
