import { type ByteBudget, backgroundHolder, type MemoryHolder, type Release } from "../core/byte-budget.js";
import { derivedId } from "../core/derived-id.js";
import { hasCode, persistenceFailed, toFailure } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { EventBody, PendingApproval, RunContext } from "../core/run.js";
import type { EmitTurnEvent, Usage } from "../core/turn.js";
import { addUsage } from "../core/usage.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";
import { Interrupted, type Outage } from "./dependency.js";
import { type Finishing, finish, type LockedRun, lockRun } from "./finish.js";
import { hold, holdLive } from "./hold.js";
import { Journal } from "./journal.js";
import { Lease, leaseLost } from "./lease.js";
import { approvalLost, awaitAnswers } from "./live-pause.js";
import type { AnsweredCall, Delegated, RunResult } from "./records.js";
import { type Completion, Report } from "./report.js";
import { despiteOutage, nextAttempt } from "./retry.js";
import { type AttemptOutcome, type Commit, cancelled, commit, commitResult, settleFailure } from "./settle.js";
import { Slot, type Slots } from "./slot.js";
import { StepTimings } from "./steps.js";

export type { Completion };

/** How an attempt ended, for logs and metrics. It holds nothing that a user or a model wrote. */
export interface AttemptEnd
  extends AttemptOutcome,
    Pick<Claim, "runId" | "sessionId" | "componentType" | "componentId" | "attempt"> {
  /** The resolver that built its component, or its ancestor's. */
  builtBy?: string | undefined;
  /** Whether a completed turn in a sandbox was warm. */
  resumed?: boolean | undefined;
  ms: number;
  timings: Record<string, number>;
  /** This attempt's alone. */
  usage: Usage;
}

/** What a pause asks. */
export interface Questions {
  pendingApprovals: PendingApproval[];
  delegated?: Delegated[] | undefined;
}

/** What an attempt has to know of the children that it has run. */
export interface Offspring {
  /** Stops waiting for those that are still at work, after cancelling them if no later attempt will want them. */
  stop(cancel: boolean): Promise<void>;
  /** Adds the calls of those that have paused. */
  questions(own: PendingApproval[]): Questions;
  /** Whether there are some, and all that they wait for is a slot. */
  areHeldUp(): boolean;
}

/** What a process's attempts share. They are apart so that a commit never waits behind another turn's model. */
export type Budgets = Record<"memory" | "transfers", ByteBudget>;

/** One try at a run, under a lease. Every write that it makes checks the fence. */
export class Attempt {
  readonly claim: Claim;
  /** For reads. Writes go through {@link write}. */
  readonly db: Database;
  readonly context: RunContext;
  /** Aborts on a cancel, the timeout or the loss of the lease. */
  readonly signal: AbortSignal;
  /** Waits for room in the turns' memory. Release it before waiting for a child, or for more. */
  readonly holdMemory: (bytes: number, signal?: AbortSignal) => Promise<Release>;
  /** The same for room that is kept through such waits. */
  readonly keepMemory: (bytes: number, signal: AbortSignal) => Promise<Release>;
  /** Waits for room to move files into or out of a computer. */
  readonly holdTransfer: (bytes: number, signal: AbortSignal) => Promise<Release>;
  /** The attempt, as the turns' memory sees it. */
  readonly holder: MemoryHolder;
  readonly slot: Slot;
  readonly report: Report;
  readonly journal: Journal;
  offspring: Offspring | undefined;
  readonly #settings: QueueSettings;
  readonly #stop = new AbortController();
  readonly #lease: Lease;
  readonly #steps: StepTimings;
  readonly #started = performance.now();
  /** A call waits for its answer in a live harness. */
  #waiting: boolean;
  #end: AttemptOutcome & Pick<AttemptEnd, "resumed"> = { outcome: "lost" };

  constructor(
    db: Database,
    claim: Claim,
    settings: QueueSettings,
    slots: Slots,
    { memory, transfers }: Budgets,
    parent?: Attempt,
  ) {
    const { runId, sessionId, componentId: agentId, userId, request } = claim;
    this.claim = claim;
    this.signal = this.#stop.signal;
    const metadata = structuredClone(request.metadata ?? {});
    this.context = { runId, sessionId, agentId, userId: userId ?? undefined, metadata, signal: this.signal };
    this.db = db;
    const user = userId ?? undefined;
    const isHeldUp = (): boolean => this.offspring?.areHeldUp() ?? false;
    this.holder = backgroundHolder(user, { parent: parent?.holder, isHeldUp });
    this.keepMemory = (bytes, signal) => memory.holdFor(this.holder, bytes, signal);
    this.holdMemory = (bytes, signal = this.signal) =>
      memory.holdWhole(backgroundHolder(user, { parent: this.holder }), bytes, signal);
    this.holdTransfer = (bytes, signal) => transfers.holdFor(backgroundHolder(user), bytes, signal);
    this.#settings = settings;
    this.#waiting = claim.result?.pendingApprovals !== undefined;
    this.#steps = new StepTimings(claim);
    this.#lease = new Lease(db, claim, settings.leaseSeconds, {
      onLost: () => this.abort(leaseLost()),
      onCancelRequested: () => this.cancel(),
    });
    this.report = new Report(db, claim, this.#lease, (error) => this.abort(error));
    this.journal = new Journal(db, claim, this.writeDespiteOutage);
    this.slot = new Slot(slots, settings, {
      onTimeout: (error) => this.abort(error),
      onLent: (lent) => settings.maxRunningPerUser > 0 && this.#lease.setLent(lent),
    });
  }

  /** The run's tokens so far, over all its attempts. */
  get usage(): Usage {
    return this.report.usage;
  }

  abort(reason: Error): void {
    this.#stop.abort(reason);
  }

  cancel(): void {
    this.abort(cancelled());
  }

  /** For a failure that the next attempt would only meet again. */
  forgoRetries(): void {
    this.report.policy = { ...this.report.policy, retries: { count: 0, delaySeconds: () => 0 } };
  }

  /** Also reads the cancel flag, for when a notice may have been missed. */
  renewLease(): void {
    void this.#lease.renew();
  }

  readonly emit: EmitTurnEvent = (reported) => this.report.emit(reported);

  /** Stores an event that is the host's own, not the agent's. With `once`, unless an earlier attempt has, by that key. */
  async announce(event: EventBody, once?: string): Promise<void> {
    const mark = once && derivedId(once);
    if (!mark || (await this.report.marked(mark)) === 0) await this.report.announce(event, mark);
  }

  addUsage(usage: Usage): void {
    this.report.progress.usage = addUsage(this.report.progress.usage, usage);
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

  /** The same for work that is safe to repeat. It outlasts an outage for as long as the lease does. */
  readonly writeDespiteOutage: Attempt["write"] = (work) =>
    despiteOutage(
      () => this.write(work),
      () => this.#lease.held,
    );

  /** Must be committed before anything that a rollback cannot undo. A lost attempt is then not run again unasked. */
  async markTouchedOutside(): Promise<void> {
    const { runId } = this.claim;
    await this.writeDespiteOutage((tx) => {
      if (this.signal.reason instanceof Interrupted) throw this.signal.reason;
      return tx.query("UPDATE runs SET touched_outside = true WHERE id = $1", [runId]);
    });
  }

  /** Stops the attempt so that another replica can take its run, unless it has done something that cannot be repeated. */
  async handBack(outage: Outage): Promise<void> {
    // Under the run's lock, so that no `markTouchedOutside` comes between the look and the stop.
    await this.write(async (_, { touchedOutside }) => touchedOutside || this.abort(new Interrupted(outage, "waiting")));
  }

  /** A write, within `tx`, that the run can do without unless persistence is strict. */
  async tryWrite(tx: Sql, what: string, work: () => Promise<void>): Promise<void> {
    await tx.query("SAVEPOINT optional_write");
    try {
      await work();
    } catch (error) {
      if (!this.report.tolerate(what, error)) throw persistenceFailed(what, error);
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
    const how = { ...(await this.#windUp()), warmSeconds };
    const published = await this.#commit({
      committedAs: ["COMPLETED"],
      publish,
      conclude: (tx, run) => finish(tx, run, this.#result(completion), how),
    });
    this.#end = { outcome: "completed", resumed: completion.metadata.sandbox?.resumed };
    return published;
  }

  /** The same for a run that stores nothing but its result. */
  async completePlainly(completion: Completion): Promise<void> {
    const how = await this.#windUp();
    await this.report.close();
    await this.step("commit", () =>
      commitResult(this.db, this.claim, this.#lease, { result: this.#result(completion), how }),
    );
    this.#end = { outcome: "completed" };
  }

  /**
   * Gives up the lease and the slot until the calls, and those of its paused children, are answered. The run keeps its
   * place, and so holds its session. The next attempt finds `saved` and the answers to its own calls on its claim.
   */
  async pause(tools: PendingApproval[], saved: object, publish: (tx: Sql) => Promise<unknown>): Promise<void> {
    await this.offspring?.stop(false);
    const questions = this.offspring?.questions(tools) ?? { pendingApprovals: tools };
    await this.#commit({
      committedAs: ["PAUSED", "PENDING"],
      publish,
      conclude: (tx, run) => hold(tx, run, { reason: "paused", saved, ...this.#pausedAt(questions) }),
    });
    this.#end = { outcome: "paused" };
  }

  /** Pauses the run but keeps its lease, for a harness that can only wait alive. One at a time. */
  async pauseLive(tools: PendingApproval[]): Promise<AnsweredCall[]> {
    const signal = AbortSignal.any([this.signal, this.report.closed]);
    let answers: AnsweredCall[] = [];
    const wait = async (): Promise<number> => {
      await this.write(async (tx, run) => {
        signal.throwIfAborted();
        if (run.cancelRequested) throw cancelled();
        await holdLive(tx, run, this.#pausedAt({ pendingApprovals: tools }));
      });
      this.#waiting = true;
      const continued = await awaitAnswers(this.db, this.claim.runId, this.#settings.livePauseSeconds, signal);
      this.#waiting = false;
      ({ answers } = continued);
      return continued.eventCount;
    };
    await this.slot.lendForLivePause(() => this.report.events.aside(wait));
    this.report.progress.approvals.push(...answers.map(({ call: _, ...approval }) => approval));
    return answers;
  }

  /** Settles an attempt that did not complete: cancelled, retried or failed. Resolves true if the run goes on. */
  async fail(thrown: unknown): Promise<boolean> {
    // What an executor throws while it is being stopped is only a consequence.
    const cause = this.signal.aborted ? this.signal.reason : thrown;
    const error = toFailure(this.#waiting && hasCode(cause, "lease_lost", "computer_lost") ? approvalLost() : cause);
    const { policy, beforePause, progress } = this.report;
    const stage = cause instanceof Interrupted ? cause.stage : undefined;
    const mayGoOn =
      nextAttempt({ ...error, stage, touchedOutside: false }, this.claim, policy, this.#settings) !== undefined;
    await this.offspring?.stop(!mayGoOn && error.code !== "lease_lost");
    await this.report.close();
    const partial = this.#result({ content: progress.text, metadata: {} });
    this.#end = await settleFailure(this.db, this.claim, this.#settings, {
      error,
      stage,
      partial,
      beforePause,
      policy,
    });
    return this.#end.outcome === "retried" || this.#end.outcome === "postponed";
  }

  /** Stops the attempt's timers, and says how it ended. */
  release(): AttemptEnd {
    this.#lease.release();
    this.slot.release();
    this.#steps.end(this.#end.outcome, this.#end.code);
    const { runId, sessionId, componentType, componentId, attempt } = this.claim;
    const measured = {
      ms: performance.now() - this.#started,
      timings: this.#steps.timings,
      usage: this.report.progress.usage,
    };
    return { runId, sessionId, componentType, componentId, attempt, ...this.#end, ...measured };
  }

  async #windUp(): Promise<Finishing> {
    const { request, componentType } = this.claim;
    await this.offspring?.stop(true);
    return { metadata: request.metadata, steps: componentType === "workflow" ? await this.journal.steps() : undefined };
  }

  async #commit<Published>(how: Commit<Published>): Promise<Published> {
    await this.report.close();
    return this.step("commit", () => commit(this.db, this.claim, this.#lease, how));
  }

  #result(completion: Completion): RunResult {
    return this.report.result(completion, this.#steps.timings);
  }

  #pausedAt(questions: Questions): { event: EventBody; carried: RunResult } {
    const content = this.report.progress.text;
    const carried = { ...this.#result({ content, metadata: {} }), ...questions };
    return { event: { type: "RunPaused", content, tools: questions.pendingApprovals }, carried };
  }
}
