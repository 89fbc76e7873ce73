import { setTimeout as sleep } from "node:timers/promises";
import { lastTrafficAt } from "../computers/awake-timing.js";
import { hasResidents } from "../computers/session-computer.js";
import { abortable, untilAborted } from "../core/abort.js";
import type { ErrorCode } from "../core/errors.js";
import { hasCode, messageOf } from "../core/errors.js";
import type { RequestedCall, TurnEvent } from "../core/turn.js";
import { Wakeup } from "../core/wakeup.js";
import type { RelayWatcher, SubagentId, WatchedRequest } from "../gateway/watcher.js";
import type { HoldCall } from "../guest/protocol/messages.js";
import { HARNESSES } from "../harness/definitions.js";
import { HandedBack, processStopped } from "../queue/dependency.js";
import type { OutsideEffects } from "./outside.js";
import { joinPause, savePausedWrites } from "./paused-writes.js";
import type { SandboxTurn } from "./sandboxed-agent.js";
import { saveHeld } from "./save-held.js";

/** A guest that was told to end its processes has done so long before this. */
const LAST_HOLD_MS = 5_000;
/** The run's end waits for its last savepoint, so that has a limit. */
const LAST_SAVEPOINT_MS = 120_000;
const CALLS_POLL_MS = 200;

/** After these, there is no computer to capture, no store to put it in, or nothing that could be stored. */
const NOTHING_TO_SAVE: ErrorCode[] = [
  "computer_lost",
  "guest_misbehaved",
  "checkpoint_store_failed",
  "checkpoint_too_large",
  "native_state_missing",
];

const PROGRESS: TurnEvent["type"][] = ["text", "textRetracted", "toolStarted", "toolCompleted"];

interface Taking {
  moment: HoldCall["moment"];
  signal: AbortSignal;
  waiting?: RequestedCall;
  unfinished?: string;
  /** The guest has sent all that it had to read. */
  onRead?: () => void;
}

/** Says when an attempt takes a savepoint: while the model thinks, before a live pause, at a handover and on failing. */
export class Savepoints implements RelayWatcher {
  readonly leaving: AbortSignal;
  readonly #turn: SandboxTurn;
  readonly #outside: OutsideEffects;
  readonly #heard = new Wakeup();
  readonly #replying = new Set<Promise<void>>();
  #latest: Promise<unknown> = Promise.resolve();
  readonly #beganAt = performance.now();
  #lastAt = performance.now();
  #events = 0;
  /** The agent has said or done something since the last savepoint. */
  #hasProgress = false;
  #isDue = false;
  #isPausing = false;
  #hasEnded = false;
  #hasSubagents = false;
  #handover: Promise<void> | undefined;
  /** Ends the saving of what is written during a live pause. */
  #stopPausedWrites: (() => Promise<void>) | undefined;
  /** The length of the run's text when the main conversation's open request was sent. */
  #textBeforeReply: number | undefined;

  constructor(turn: SandboxTurn, outside: OutsideEffects) {
    this.leaving = turn.attempt.leaving;
    this.#turn = turn;
    this.#outside = outside;
  }

  /** To be told of each of the guest's events, as the run takes it. */
  noteEvent({ type }: TurnEvent): void {
    this.#events++;
    this.#hasProgress ||= PROGRESS.includes(type);
    this.#heard.notify();
  }

  /** A person's answer is being acted on, or a service was declared. The next request takes one, however soon it comes. */
  takeAtNextRequest(): void {
    this.#hasProgress = true;
    this.#isDue = true;
  }

  async beforeRequest(asker: SubagentId, signal: AbortSignal): Promise<WatchedRequest> {
    const { attempt } = this.#turn;
    const moment = asker === undefined ? "request" : "other";
    this.#outside.noteRequest(asker);
    this.#hasSubagents ||= asker !== undefined;
    if (this.leaving.aborted && !this.#isPausing) {
      this.#handover ??= this.#handOver(moment);
      await abortable(this.#handover, signal);
    }
    if (attempt.isInterrupted || attempt.signal.aborted) await untilAborted(signal);

    const mayReply = this.#shouldTake ? this.#takeMeanwhile(moment) : Promise.resolve();
    let ended = (): void => {};
    const replying = new Promise<void>((resolve) => {
      ended = resolve;
    });
    this.#replying.add(replying);
    if (asker === undefined) this.#textBeforeReply = attempt.report.progress.text.length;
    return {
      mayReply,
      beforeCall: this.#outside.arePossible ? (call) => this.#outside.beforeCall(asker, call) : undefined,
      end: (answered) => {
        this.#hasProgress ||= answered;
        if (answered && asker === undefined) this.#textBeforeReply = undefined;
        this.#replying.delete(replying);
        ended();
      },
    };
  }

  /** Takes one at a call that a live harness has to wait at, and none for as long as it waits. */
  async whilePaused<Result>(waiting: RequestedCall, wait: () => Promise<Result>): Promise<Result> {
    const { attempt, agent } = this.#turn;
    this.#isPausing = true;
    try {
      await this.#take({ moment: "other", signal: attempt.signal, waiting }).catch((error: unknown) => {
        // Without the relay nothing is recorded, so no earlier savepoint would be safe to go on from.
        if (agent.credentials === "direct") throw error;
        this.#goOnWithout(error);
      });
      const stop = new AbortController();
      const saving = savePausedWrites(this.#turn, stop.signal, (error) => this.#goOnWithout(error));
      this.#stopPausedWrites = () => {
        stop.abort(null);
        return saving;
      };
      return await wait();
    } finally {
      await this.#stopPausedWrites?.();
      this.#isPausing = false;
    }
  }

  /** The harness's turn is over. Resolves when no savepoint is being taken. */
  async end(): Promise<void> {
    this.#hasEnded = true;
    this.#heard.notify();
    await Promise.all([this.#latest, this.#stopPausedWrites?.()]);
  }

  /** Ends the computer's processes and saves what they did, for the next attempt or as the draft. Says whether it did. */
  async takeLast(error: unknown): Promise<boolean> {
    const { attempt, computer } = this.#turn;
    const { report, lease, signal } = attempt;
    const cause = signal.aborted ? signal.reason : error;
    await this.end();
    if (!lease.held || hasCode(cause, ...NOTHING_TO_SAVE)) return false;
    const limit = AbortSignal.timeout(LAST_SAVEPOINT_MS);
    const keepsWrites = hasResidents(computer) && !attempt.isPlanning;
    try {
      if (report.awaitsAnswer) return keepsWrites && (await joinPause(this.#turn, "last", limit));
      if (!this.#hasProgress && !(keepsWrites && (await this.#havePeopleWritten(limit)))) return false;
      const unfinished = this.#unfinishedReply;
      // The next attempt asks for this reply again.
      if (cause instanceof HandedBack) await report.emit({ type: "textRetracted", length: unfinished.length });
      await this.#take({ moment: "last", signal: limit, unfinished });
      return true;
    } catch (failure) {
      report.warn(`The turn's latest work could not be saved: ${messageOf(failure)}`);
      return false;
    }
  }

  /** What a service writes unasked, such as its log, is not worth a draft that its next line would conflict with. */
  async #havePeopleWritten(signal: AbortSignal): Promise<boolean> {
    const { streams, guest, checkpoint } = this.#turn.computer;
    if (lastTrafficAt(streams) < this.#beganAt) return false;
    return !checkpoint || (await guest.activity({ baseRoot: checkpoint.root }, signal)).changed;
  }

  /** What the main conversation's open reply has said so far. */
  get #unfinishedReply(): string {
    return this.#textBeforeReply === undefined
      ? ""
      : this.#turn.attempt.report.progress.text.slice(this.#textBeforeReply);
  }

  get #shouldTake(): boolean {
    if (this.#isPausing) return false;
    const isTime = performance.now() - this.#lastAt >= this.#turn.agent.savepointSeconds * 1000;
    // Never without progress, since a savepoint begins the count of losses anew.
    return this.#hasProgress && (this.#isDue || this.#outside.occurred || isTime);
  }

  /** Resolves once the files have been read. */
  #takeMeanwhile(moment: Taking["moment"]): Promise<void> {
    const { attempt } = this.#turn;
    return new Promise((onRead) => {
      const saving = this.#take({ moment, signal: attempt.signal, onRead }).catch((error: unknown) => {
        this.#goOnWithout(error);
        onRead();
      });
      this.#outside.waitFor(saving);
    });
  }

  /** Stops the attempt with nothing paid for left unsaved. If it cannot, the turn goes on here for as long as it may. */
  async #handOver(moment: Taking["moment"]): Promise<void> {
    const { attempt } = this.#turn;
    if (!(await attempt.mayHandOver())) {
      this.#handover = undefined;
      return;
    }
    try {
      await Promise.all([...this.#replying, this.#latest]);
      if (this.#hasSubagents) await this.#untilCallsEnd();
      if (this.#hasProgress) await this.#take({ moment, signal: attempt.signal });
      attempt.abort(processStopped("leaving"));
    } catch (error) {
      this.#goOnWithout(error);
    }
  }

  /** One conversation's request says nothing of the others' calls. A call that waits for a subagent would never end. */
  async #untilCallsEnd(): Promise<void> {
    const { attempt, agent } = this.#turn;
    const { subagentTools } = HARNESSES[agent.harness.settings.kind];
    // It waits first, since the calls of a reply that has just ended are yet to be reported.
    do await sleep(CALLS_POLL_MS, undefined, { signal: attempt.signal });
    while (!this.#hasEnded && attempt.report.progress.openCalls.some(({ name }) => !subagentTools.includes(name)));
  }

  /** A savepoint that fails does not cost the turn its life. */
  #goOnWithout(error: unknown): void {
    const { attempt } = this.#turn;
    if (hasCode(error, "guest_misbehaved")) attempt.abort(error);
    const isEnding =
      this.#hasEnded || attempt.signal.aborted || attempt.isInterrupted || hasCode(error, "computer_lost");
    if (!isEnding) attempt.report.warn(`A savepoint could not be taken: ${messageOf(error)}`);
  }

  #take(taking: Taking): Promise<void> {
    this.#isDue = false;
    this.#outside.occurred = false;
    this.#lastAt = performance.now();
    const taken = this.#latest.then(() => this.#turn.attempt.report.steps.run("savepoint", () => this.#save(taking)));
    this.#latest = taken.catch(() => {});
    return taken;
  }

  async #save({ moment, signal, waiting, unfinished, onRead }: Taking): Promise<void> {
    const answered = this.#outside.answered;
    const limit = moment === "last" ? AbortSignal.timeout(LAST_HOLD_MS) : signal;
    const held = await this.#turn.computer.guest.hold({ moment }, limit);
    // Its events come on another channel.
    while (this.#events < held.eventCount && !this.#hasEnded) await abortable(this.#heard.wait(1000), signal);
    const cutText = moment === "request" ? "" : (unfinished ?? this.#unfinishedReply);
    this.#hasProgress = false;
    try {
      await saveHeld(this.#turn, held, { cutText, waiting, answered, signal, onRead });
    } catch (error) {
      this.#hasProgress = true;
      throw error;
    }
    this.#outside.forget(answered);
  }
}

/** A turn whose harness is about to run. */
export interface SavingTurn extends SandboxTurn {
  outside: OutsideEffects;
  savepoints: Savepoints;
}
