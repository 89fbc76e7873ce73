import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { type ErrorCode, hasCode, persistenceFailed, TurnholdError, toFailure, warn } from "../protocol/errors.js";
import type { QueueSettings } from "../protocol/queue-settings.js";
import type { EventBody, RunContext, RunFiles, RunMetadata, RunStatus, ToolCall } from "../protocol/run.js";
import type { EmitTurnEvent, Usage } from "../protocol/turn.js";
import { addUsage } from "../protocol/usage.js";
import type { Claim } from "./claim.js";
import { appendEvents } from "./event-log.js";
import { EventWriter } from "./event-writer.js";
import { finish, hold, holdLive, type LockedRun, lockRun } from "./finish.js";
import { Lease, leaseLost } from "./lease.js";
import { approvalLost, awaitAnswers } from "./live-pause.js";
import { Progress } from "./progress.js";
import { type Answer, EMPTY_RESULT, type RunResult } from "./records.js";
import { type AttemptPolicy, despiteOutage, forSeconds, nextAttempt } from "./retry.js";
import { Slot, type Slots } from "./slot.js";
import { Steps } from "./steps.js";

/** What a turn that went well came to. */
export type Completion = Pick<RunResult, "content" | "output" | "model" | "metadata"> & RunFiles;

const cancelled = (): Error => new DOMException("The run was cancelled.", "AbortError");

/** How an attempt ended, for logs and metrics. It holds nothing that a user or a model wrote. */
export interface AttemptEnd extends Pick<Claim, "runId" | "sessionId" | "componentId" | "attempt"> {
  /** `lost`: this worker had no say any more. */
  outcome: "completed" | "cancelled" | "failed" | "retried" | "paused" | "lost";
  code?: ErrorCode;
  /** Whether a completed turn in a sandbox was warm. */
  resumed?: boolean | undefined;
  ms: number;
  timings: Record<string, number>;
  /** This attempt's alone. */
  usage: Usage;
}

/** One try at a run, under a lease. Every write that it makes checks the fence. */
export class Attempt {
  readonly claim: Claim;
  /** For reads. Writes go through {@link write}. */
  readonly db: Database;
  readonly context: RunContext;
  /** Aborts on a cancel, the timeout or the loss of the lease. */
  readonly signal: AbortSignal;
  readonly slot: Slot;
  readonly #policy: AttemptPolicy;
  readonly #settings: QueueSettings;
  readonly #stop = new AbortController();
  readonly #lease: Lease;
  /** Aborts once the attempt is being committed or settled. */
  readonly #ending = new AbortController();
  readonly #events: EventWriter;
  readonly #progress: Progress;
  readonly #steps: Steps;
  readonly #started = performance.now();
  readonly #warnings = new Set<string>();
  /** A call waits for its answer in a live harness. */
  #waiting: boolean;
  #end: Pick<AttemptEnd, "outcome" | "code" | "resumed"> = { outcome: "lost" };

  constructor(db: Database, claim: Claim, policy: AttemptPolicy, settings: QueueSettings, slots: Slots) {
    const { runId, sessionId, componentId: agentId, userId, request } = claim;
    this.claim = claim;
    this.signal = this.#stop.signal;
    const metadata = structuredClone(request.metadata ?? {});
    this.context = { runId, sessionId, agentId, userId: userId ?? undefined, metadata, signal: this.signal };
    this.db = db;
    this.#policy = policy;
    this.#settings = settings;
    this.#progress = new Progress(
      policy.maxToolOutputBytes,
      claim.takeover ? (claim.result ?? undefined) : this.#beforePause,
    );
    this.#waiting = claim.result?.pendingApprovals !== undefined;
    this.#steps = new Steps(claim);
    this.#events = new EventWriter(claim.eventCount, (index, batch) => this.#storeEvents(index, batch));
    this.#lease = new Lease(db, claim, settings.leaseSeconds, {
      onLost: () => this.abort(leaseLost()),
      onCancelRequested: () => this.cancel(),
    });
    this.slot = new Slot(slots, settings, (error) => this.abort(error));
  }

  /** The run's tokens so far, over all its attempts. */
  get usage(): Usage {
    return addUsage((this.claim.result ?? EMPTY_RESULT).usage, this.#progress.usage);
  }

  /** What a retry goes back to. */
  get #beforePause(): RunResult {
    return (this.claim.saved !== null && this.claim.result) || EMPTY_RESULT;
  }

  abort(reason: Error): void {
    this.#stop.abort(reason);
  }

  cancel(): void {
    this.abort(cancelled());
  }

  /** Also reads the cancel flag, for when a notice may have been missed. */
  renewLease(): void {
    void this.#lease.renew();
  }

  readonly emit: EmitTurnEvent = async (reported) => {
    const event = this.#ending.signal.aborted ? undefined : this.#progress.record(reported);
    if (event) await this.#events.write(event);
  };

  /** Stores an event that is the host's own, not the agent's. */
  async announce(event: EventBody): Promise<void> {
    if (!this.#ending.signal.aborted) await this.#events.write(event);
  }

  addUsage(usage: Usage): void {
    this.#progress.usage = addUsage(this.#progress.usage, usage);
  }

  /** Runs one step of the turn, unless the attempt has been stopped, and notes its time for the run's metadata. */
  async step<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    this.signal.throwIfAborted();
    return this.#steps.run(name, work);
  }

  /** A transaction that holds the locks on session, lane and run, and has checked the fence. */
  readonly write = <Result>(work: (tx: Sql, run: LockedRun) => Promise<Result>): Promise<Result> =>
    this.db.transaction(async (tx) => {
      const run = await lockRun(tx, this.claim);
      if (run?.fence !== this.claim.fence) throw leaseLost();
      return work(tx, run);
    });

  /** Must be committed before anything that a rollback cannot undo. A lost attempt is then not run again unasked. */
  async markTouchedOutside(): Promise<void> {
    const { runId } = this.claim;
    await this.write((tx) => tx.query("UPDATE runs SET touched_outside = true WHERE id = $1", [runId]));
  }

  /** A write, within `tx`, that the run can do without unless persistence is strict. */
  async tryWrite(tx: Sql, what: string, work: () => Promise<void>): Promise<void> {
    await tx.query("SAVEPOINT optional_write");
    try {
      await work();
    } catch (error) {
      if (!this.#tolerate(what, error)) throw persistenceFailed(what, error);
      await tx.query("ROLLBACK TO optional_write");
    }
  }

  /**
   * Completes the run, in one transaction with whatever `publish` writes. If this throws, that was not committed, or
   * else the database stayed away for so long that the lease is gone. For `warmSeconds`, this replica is then preferred.
   */
  async complete<Published>(
    completion: Completion,
    publish: (tx: Sql) => Promise<Published>,
    warmSeconds = 0,
  ): Promise<Published> {
    const { metadata } = this.claim.request;
    const published = await this.#commit(["COMPLETED"], publish, (tx, run) =>
      finish(tx, run, this.#result(completion), { metadata, warmSeconds }),
    );
    this.#end = { outcome: "completed", resumed: completion.metadata.sandbox?.resumed };
    return published;
  }

  /**
   * Gives up the lease and the slot until the calls are answered. The run keeps its place, and so holds its session.
   * The next attempt finds `saved` and the answers on its claim.
   */
  async pause(tools: ToolCall[], saved: object, publish: (tx: Sql) => Promise<unknown>): Promise<void> {
    await this.#commit(["PAUSED", "PENDING"], publish, (tx, run) =>
      hold(tx, run, { reason: "paused", saved, ...this.#pausedAt(tools) }),
    );
    this.#end = { outcome: "paused" };
  }

  /** Pauses the run but keeps its lease, for a harness that can only wait alive. One at a time. */
  async pauseLive(tools: ToolCall[]): Promise<Answer[]> {
    const signal = AbortSignal.any([this.signal, this.#ending.signal]);
    let answers: Answer[] = [];
    const wait = async (): Promise<number> => {
      await this.write(async (tx, run) => {
        signal.throwIfAborted();
        if (run.cancelRequested) throw cancelled();
        await holdLive(tx, run, this.#pausedAt(tools));
      });
      this.#waiting = true;
      const continued = await awaitAnswers(this.db, this.claim.runId, this.#settings.livePauseSeconds, signal);
      this.#waiting = false;
      ({ answers } = continued);
      return continued.eventCount;
    };
    await this.slot.lendForLivePause(() => this.#events.aside(wait));
    this.#progress.approvals.push(...answers.map(({ call: _, ...approval }) => approval));
    return answers;
  }

  /** Settles an attempt that did not complete: cancelled, retried or failed. Resolves true if the run goes on. */
  async fail(thrown: unknown): Promise<boolean> {
    // What an executor throws while it is being stopped is only a consequence.
    const cause = this.signal.aborted ? this.signal.reason : thrown;
    const error = toFailure(this.#waiting && hasCode(cause, "lease_lost", "computer_lost") ? approvalLost() : cause);
    this.#ending.abort();
    await this.#events.drain();
    const { code } = error;
    const partial = this.#result({ content: this.#progress.text, metadata: {} });
    const settle = async (tx: Sql): Promise<Pick<AttemptEnd, "outcome" | "code">> => {
      const run = await lockRun(tx, this.claim);
      if (run?.fence !== this.claim.fence) return { outcome: "lost" };
      if (run.cancelRequested) {
        await finish(tx, run, { ...partial, cancellationStage: "EXECUTING" });
        return { outcome: "cancelled" };
      }
      const retry = nextAttempt({ code, touchedOutside: run.touchedOutside }, this.claim, this.#policy, this.#settings);
      const event = { type: "RunRetried", attempt: run.attempt, error } as const;
      if (retry) await hold(tx, run, { ...retry, carried: { ...this.#beforePause, usage: partial.usage }, event });
      else await finish(tx, run, { ...partial, error });
      return { outcome: retry ? "retried" : "failed", code };
    };
    const patient = forSeconds(this.#settings.leaseSeconds);
    this.#end = await despiteOutage(() => this.db.transaction(settle), patient).catch((cause: unknown) => {
      throw persistenceFailed("the end of the run", cause);
    });
    return this.#end.outcome === "retried";
  }

  /** Stops the attempt's timers, and says how it ended. */
  release(): AttemptEnd {
    this.#lease.release();
    this.slot.release();
    this.#steps.end(this.#end.outcome, this.#end.code);
    const { runId, sessionId, componentId, attempt } = this.claim;
    const measured = {
      ms: performance.now() - this.#started,
      timings: this.#steps.timings,
      usage: this.#progress.usage,
    };
    return { runId, sessionId, componentId, attempt, ...this.#end, ...measured };
  }

  /** `committedAs`: the statuses that show, after an unanswered COMMIT, that it went through. */
  async #commit<Published>(
    committedAs: RunStatus[],
    publish: (tx: Sql) => Promise<Published>,
    conclude: (tx: Sql, run: LockedRun) => Promise<void>,
  ): Promise<Published> {
    this.#ending.abort();
    await this.#events.drain();
    const { fence, attempt } = this.claim;
    let published: { value: Published } | undefined;
    const commit = async (tx: Sql): Promise<Published> => {
      // The lock waits for an earlier try that is still in doubt, so the row then tells what became of it.
      const run = await lockRun(tx, this.claim);
      if (published && run?.attempt === attempt && committedAs.includes(run.status)) return published.value;
      if (run?.fence !== fence) throw leaseLost();
      if (run.cancelRequested) throw cancelled();
      published = { value: await publish(tx) };
      await conclude(tx, run);
      return published.value;
    };
    return this.step("commit", () =>
      despiteOutage(
        () => this.db.transaction(commit),
        () => this.#lease.held,
      ).catch((error: unknown) => {
        throw error instanceof DOMException ? error : persistenceFailed("the turn", error);
      }),
    );
  }

  #result(completion: Completion): RunResult {
    const metadata: RunMetadata = { ...completion.metadata, timings: this.#steps.timings };
    if (this.#warnings.size > 0) metadata.warnings = [...this.#warnings];
    const { tools, approvals } = this.#progress;
    return {
      ...completion,
      tools,
      approvals: approvals.length > 0 ? approvals : undefined,
      usage: this.usage,
      metadata,
    };
  }

  #pausedAt(tools: ToolCall[]): { event: EventBody; carried: RunResult } {
    const content = this.#progress.text;
    const carried = { ...this.#result({ content, metadata: {} }), pendingApprovals: tools };
    return { event: { type: "RunPaused", content, tools }, carried };
  }

  async #storeEvents(firstIndex: number, batch: string[]): Promise<boolean> {
    if (hasCode(this.signal.reason, "lease_lost", "persistence_failed")) return false;
    try {
      const append = (): Promise<boolean> => appendEvents(this.db, this.claim, firstIndex, batch);
      if (await despiteOutage(append, () => this.#lease.held)) return true;
      throw leaseLost();
    } catch (error) {
      if (!this.#tolerate("the run's events", error)) this.abort(persistenceFailed("the run's events", error));
      return false;
    }
  }

  #tolerate(what: string, error: unknown): boolean {
    if (this.#policy.strictPersistence || error instanceof TurnholdError) return false;
    const warning = `Could not store ${what}`;
    if (!this.#warnings.has(warning)) warn(`${warning} (run ${this.claim.runId})`, error);
    this.#warnings.add(warning);
    return true;
  }
}
