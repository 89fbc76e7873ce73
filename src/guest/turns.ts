import { addAbortListener } from "node:events";
import { chmodSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, outOfMemory, TurnholdError } from "../core/errors.js";
import { RUNTIME_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { cutToolOutput } from "../core/tool-output.js";
import type { EmitTurnEvent } from "../core/turn.js";
import { HARNESSES, type HarnessKind, type HarnessSettings } from "../harness/definitions.js";
import type { Harness } from "../harness/harness.js";
import type { TurnHost, TurnRequest, TurnResult } from "../harness/turn.js";
import { mergeEnvironments } from "./environment.js";
import type { Processes } from "./processes.js";
import type { HoldCall, HoldReply, TurnEnd } from "./protocol/messages.js";
import { checkRoom, memoryInUse, memoryKills } from "./resources.js";
import { TurnTranscript } from "./turn-transcript.js";

/** After a `chmod -R 644 .` no harness could start there, and no turn could ever undo it. */
function keepEnterable(dir: string): void {
  const { mode } = statSync(dir);
  if ((mode & 0o500) !== 0o500) chmodSync(dir, mode | 0o500);
}

const MEMORY_WARNING =
  "A process was killed because the computer ran out of memory. To prevent that, raise the sandbox's memoryBytes";
const HOLD_TRIES = 5;
const LAST_WRITE_MS = 200;
/** A request that a tool makes may get no line in the transcript. */
const TOOL_REQUEST_MS = 500;
/** Claude Code writes its lines in batches, a tenth of a second apart, and later on a busy machine. */
const CALL_WRITE_MS = 1000;

/** The turn that is running, or that ran last. */
interface LatestTurn {
  transcript: TurnTranscript;
  interrupt: AbortController;
  eventCount: number;
  /** The call that ended last, unless the turn has been held or has gone on since. */
  endedCall?: string | undefined;
  /** Resolves when the harness has let go of it. */
  over: Promise<unknown>;
  isOver: boolean;
  /** What was running when the host gave the turn up. */
  killed?: string[];
  killing?: Promise<void>;
}

/** Runs a session's turns on one harness, which stays alive, and stopped, between them. */
export class Turns {
  readonly #processes: Processes;
  #harness: Harness | undefined;
  #latest: LatestTurn | undefined;

  constructor(processes: Processes) {
    this.#processes = processes;
  }

  get harnessPid(): number | undefined {
    return this.#harness?.pid;
  }

  get toolPort(): number | undefined {
    return this.#harness?.toolPort;
  }

  prepare(kind: HarnessKind | undefined): void {
    // The first turn reports any failure.
    if (kind) HARNESSES[kind].preload?.().catch(() => {});
  }

  run(
    request: TurnRequest<HarnessSettings>,
    send: EmitTurnEvent,
    signal: AbortSignal,
    host: Required<TurnHost>,
  ): Promise<TurnEnd> {
    const turn: LatestTurn = {
      transcript: new TurnTranscript(request, `${RUNTIME_DIR}/${request.settings.kind}`),
      interrupt: new AbortController(),
      eventCount: 0,
      over: Promise.resolve(),
      isOver: false,
    };
    const emit: EmitTurnEvent = (event) => {
      turn.eventCount++;
      if (event.type === "toolCompleted") turn.endedCall = event.id;
      else if (event.type === "text" || event.type === "toolStarted") turn.endedCall = undefined;
      const sent = send(
        event.type === "toolCompleted"
          ? { ...event, result: cutToolOutput(event.result, request.maxToolOutputBytes) }
          : event,
      );
      return sent.catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
    };
    const killed = new AbortController();
    const givenUp = addAbortListener(signal, () => {
      turn.killing = this.#kill(turn).finally(() => killed.abort(signal.reason));
    });
    const running = this.#run(turn, request, emit, killed.signal, this.#hostOf(turn, host)).finally(() => {
      givenUp[Symbol.dispose]();
      turn.isOver = true;
    });
    turn.over = running.catch(() => {}).then(() => turn.killing);
    this.#latest = turn;
    return running;
  }

  async interrupt(): Promise<void> {
    const turn = this.#latest;
    if (turn) await this.#awaitOpenCalls(turn);
    // Asked to stop a call, Claude Code would record that it had been refused and had done nothing.
    if (this.#harness?.state.hasOpenCalls && !turn?.isOver) this.#processes.killAll();
    turn?.interrupt.abort(new TurnholdError("harness_failed", "The turn was interrupted before it had begun."));
  }

  /** Leaves the files, with a whole transcript, for a capture in mid-turn. */
  async hold(moment: HoldCall["moment"]): Promise<HoldReply> {
    const [turn, harness] = [this.#latest, this.#harness];
    const state = (): HoldReply => {
      const { conversation, answer } = harness?.state ?? {};
      if (!turn || !conversation) throw new TurnholdError("harness_failed", "The conversation had not begun.");
      return {
        conversation,
        answer: answer ?? "",
        eventCount: turn.eventCount,
        steerIds: turn.transcript.steerIds,
        running: turn.killed ?? this.#running(),
      };
    };
    if (moment === "last") {
      await turn?.over;
      const held = state();
      await this.#processes.quiesce(undefined);
      await turn?.transcript.mend(held.conversation.nativeId);
      return { ...held, steerIds: state().steerIds };
    }
    await harness?.catchUp({ withCalls: moment === "request" });
    if (moment === "request" && turn) await this.#awaitRequest(turn, state().conversation.nativeId);
    else if (turn) await this.#awaitOpenCalls(turn);
    for (let tries = 1; ; tries++) {
      try {
        if (turn?.isOver) throw new TurnholdError("harness_failed", "The turn had ended.");
        // Files that were cut short for want of room are no state to go on from.
        checkRoom();
        await this.#processes.hold();
        await harness?.catchUp({ withCalls: false });
        await turn?.transcript.check(state().conversation.nativeId, harness?.state.lastMessageId);
        if (turn && moment === "request") turn.endedCall = undefined;
        return state();
      } catch (error) {
        this.#processes.release();
        // The harness may have been stopped in the middle of a line, or before it wrote the prompt.
        if (tries === HOLD_TRIES || !hasCode(error, "native_state_missing")) throw error;
        await sleep(10 * tries);
      }
    }
  }

  async #run(
    { transcript, interrupt }: LatestTurn,
    request: TurnRequest<HarnessSettings>,
    emit: EmitTurnEvent,
    signal: AbortSignal,
    host: TurnHost,
  ): Promise<TurnEnd> {
    // Both harnesses resume a damaged transcript without a word, so it is checked before either sees it.
    await transcript.open();
    keepEnterable(WORKSPACE_DIR);
    const killsBefore = memoryKills();
    this.#harness ??= await HARNESSES[request.settings.kind].adapter({
      sandboxed: true,
      cwd: WORKSPACE_DIR,
      env: mergeEnvironments(request.env, process.env),
      stateDir: transcript.stateDir,
      orphans: (pid) => this.#processes.orphans(pid),
    });
    const harness = this.#harness;
    this.#processes.thaw();
    const stopped = AbortSignal.any([signal, interrupt.signal]);
    const result = await harness.turn(request, emit, stopped, host).catch((error: unknown): TurnResult => {
      const { conversation } = harness.state;
      if (interrupt.signal.aborted && conversation) return { ...conversation, content: "", interrupted: true };
      if (memoryKills() > killsBefore && hasCode(error, "harness_failed")) throw outOfMemory();
      checkRoom();
      throw error;
    });
    await harness.settle();
    await this.#processes.quiesce(harness.pid);
    checkRoom();
    if (memoryKills() > killsBefore) await emit({ type: "warning", message: MEMORY_WARNING });
    await (result.interrupted ? transcript.mend(result.nativeId) : transcript.checkEnd(result.nativeId));
    return { type: "end", result, steerIds: transcript.steerIds, memoryBytes: memoryInUse(this.#processes.kept.pids) };
  }

  #hostOf(turn: LatestTurn, host: Required<TurnHost>): Required<TurnHost> {
    // A host that gives the turn up fails its questions, which would interrupt a call before it is killed.
    const afterKill = async (error: unknown): Promise<never> => {
      if (this.#harness?.state.hasOpenCalls) await turn.killing;
      throw error;
    };
    return {
      decide: (call) => host.decide(call).catch(afterKill),
      callTool: (call) => host.callTool(call).catch(afterKill),
      steers: async (asked) => {
        const given = await host.steers(asked).catch(afterKill);
        turn.transcript.expect(given);
        return given;
      },
    };
  }

  /** With no word to the harness, which would write in its transcript that the user had refused the call. */
  async #kill(turn: LatestTurn): Promise<void> {
    await this.#awaitOpenCalls(turn);
    turn.killed = this.#running();
    const { conversation, lastMessageId, hasOpenCalls } = this.#harness?.state ?? {};
    // A cancel, or a request that fails at once, can end the turn before the last step's result has been written.
    if (conversation && !hasOpenCalls && !this.#processes.areHeld) {
      const { transcript, endedCall } = turn;
      await Promise.allSettled([
        transcript.awaitRequest(conversation.nativeId, lastMessageId, LAST_WRITE_MS),
        endedCall && transcript.awaitResult(conversation.nativeId, endedCall, LAST_WRITE_MS),
      ]);
    }
    this.#processes.killAll();
  }

  /** The harness may tell of its last message only during the wait, which was then for an earlier request's line. */
  async #awaitRequest({ transcript }: LatestTurn, nativeId: string): Promise<void> {
    for (let tries = 1; tries <= HOLD_TRIES; tries++) {
      const { lastMessageId, hasOpenCalls } = this.#harness?.state ?? {};
      await transcript.awaitRequest(nativeId, lastMessageId, hasOpenCalls ? TOOL_REQUEST_MS : undefined);
      await this.#harness?.catchUp({ withCalls: false });
      if (this.#harness?.state.lastMessageId === lastMessageId) return;
    }
  }

  /**
   * Waits until the transcript has the calls that are under way. The files hold the steps before them, which a model
   * that found them missing would repeat. The calls run on, since stopping one as it is spawned would block the harness.
   */
  async #awaitOpenCalls({ transcript }: LatestTurn): Promise<void> {
    const deadline = performance.now() + CALL_WRITE_MS;
    for (let awaited: string | undefined; !this.#processes.areHeld && performance.now() < deadline; ) {
      const { conversation, lastMessageId, hasOpenCalls } = this.#harness?.state ?? {};
      if (!conversation || !hasOpenCalls || !lastMessageId || lastMessageId === awaited) return;
      awaited = lastMessageId;
      // The check that follows reports a transcript which cannot be read.
      await transcript.awaitMessage(conversation.nativeId, awaited, deadline - performance.now()).catch(() => {});
    }
  }

  #running(): string[] {
    return (
      this.#harness
        ?.running()
        .slice(0, 100)
        .map(({ id, description }) => `${id}: ${description}`.slice(0, 400).toWellFormed()) ?? []
    );
  }
}
