import type { ErrorCode } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { PendingApproval, Run, RunContext, StopReason } from "../core/run.js";
import type { Usage } from "../core/turn.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { AttemptMemory, type Budgets } from "./attempt-memory.js";
import type { Claim } from "./claim.js";
import { HandedBack } from "./dependency.js";
import { type LockedRun, lockRun } from "./finish.js";
import { Journal } from "./journal.js";
import { cancelled, Lease, leaseLost, requireLease } from "./lease.js";
import type { PauseRequest } from "./records.js";
import { Report } from "./report.js";
import { despiteOutage } from "./retry.js";
import type { Savepoint } from "./savepoint.js";
import { savepointIn } from "./savepoint.js";
import { Slot, type Slots } from "./slot.js";
import { Steering } from "./steering.js";

export interface AttemptOutcome {
  /** `postponed`: an outage or a drain put it back, at no cost in attempts. `lost`: this worker had no say any more. */
  outcome: "completed" | "cancelled" | "failed" | "retried" | "postponed" | "paused" | "lost";
  code?: ErrorCode;
  /** Whether a completed turn in a sandbox was warm. */
  resumed?: boolean | undefined;
  stopReason?: StopReason | undefined;
}

/** How an attempt ended, for logs and metrics. It holds nothing that a user or a model wrote. */
export interface AttemptEnd
  extends AttemptOutcome,
    Pick<Claim, "runId" | "sessionId" | "componentType" | "componentId" | "attempt"> {
  runKind: Run["kind"];
  /** The resolver that built its component, or its ancestor's. */
  builtBy?: string | undefined;
  ms: number;
  timings: Record<string, number>;
  /** This attempt's alone. */
  usage: Usage;
  /** How often it asked the model again during an outage. */
  modelRetries: number;
}

/** What an attempt has to know of the children that it has run. */
interface Children {
  /** Stops waiting for those that are still at work, after cancelling them if no later attempt will want them. */
  stop(cancel: boolean): Promise<void>;
  /** Adds the calls of those that have paused. */
  questions(own: PendingApproval[]): PauseRequest;
  /** Whether there are some, and all that they wait for is a slot. */
  areHeldUp(): boolean;
}

/** One try at a run, under a lease. Every write that it makes checks the fence. */
export class Attempt {
  readonly claim: Claim;
  /** For reads. Writes go through {@link write}. */
  readonly db: Database;
  readonly settings: QueueSettings;
  readonly context: RunContext;
  /** Aborts on a cancel, the timeout or the loss of the lease. */
  readonly signal: AbortSignal;
  readonly lease: Lease;
  readonly slot: Slot;
  readonly memory: AttemptMemory;
  readonly report: Report;
  readonly journal: Journal;
  readonly steering: Steering;
  children: Children | undefined;
  /** The run's latest, which a sandboxed turn goes on from. */
  savepoint: Savepoint | undefined;
  /** Set while the attempt has a better answer to an interrupt than to be stopped. */
  onInterrupt: (() => void) | undefined;
  /** Asked before a handover. A child may go only if all that wait for it can go too. */
  mayHandOver: () => Promise<boolean> = async () => true;
  /** Set by the transaction that ends it. */
  ended: AttemptOutcome = { outcome: "lost" };
  readonly #stop = new AbortController();
  readonly #leave = new AbortController();
  #isInterrupted: boolean;

  constructor(db: Database, claim: Claim, settings: QueueSettings, slots: Slots, budgets: Budgets, parent?: Attempt) {
    const { runId, sessionId, componentId: agentId, userId, request } = claim;
    this.claim = claim;
    this.db = db;
    this.savepoint = savepointIn(claim.saved);
    this.#isInterrupted = claim.interruptRequested;
    this.settings = settings;
    this.signal = this.#stop.signal;
    const metadata = structuredClone(request.metadata ?? {});
    const asker = request.operation?.kind === "prepare" ? request.operation.userId : undefined;
    this.context = { runId, sessionId, agentId, userId: userId ?? asker, metadata, signal: this.signal };
    if (request.choices?.model) this.context.model = request.choices.model;
    this.memory = new AttemptMemory(budgets, this.context, parent?.memory, () => this.children?.areHeldUp() ?? false);
    this.lease = new Lease(db, claim, settings.leaseSeconds, {
      onLost: () => this.abort(leaseLost()),
      onCancelRequested: () => this.abort(cancelled()),
      onInterruptRequested: () => this.interrupt(),
      onSteerCount: (count) => this.steering.notify(count),
    });
    this.report = new Report(db, claim, this.lease, (error) => this.abort(error));
    this.steering = new Steering(db, claim, this.lease, this.report);
    this.journal = new Journal(db, claim, this.writeDespiteOutage);
    this.slot = new Slot(
      slots,
      settings,
      {
        onTimeout: (error) => this.abort(error),
        userId: userId ?? undefined,
        onLent: (lent) => settings.maxRunningPerUser > 0 && this.lease.setLent(lent),
      },
      claim.workedMs,
    );
  }

  abort(reason: Error): void {
    this.#stop.abort(reason);
  }

  /** The run's tokens so far, and the part of its time limit that the turn has used. */
  get spent(): { usage: Usage; workedMs: number } {
    return { usage: this.report.usage, workedMs: this.slot.workedMs };
  }

  /** The run may only read, since it has to have a plan approved first. */
  get isPlanning(): boolean {
    return this.claim.request.choices?.mode === "plan" && !this.report.progress.plan?.approved;
  }

  get isInterrupted(): boolean {
    return this.#isInterrupted;
  }

  /** Has the attempt end, and keep what it can. */
  interrupt(): void {
    if (this.#isInterrupted) return;
    this.#isInterrupted = true;
    if (this.onInterrupt) this.onInterrupt();
    else this.abort(cancelled());
  }

  /** Aborts when this process is being stopped. An attempt that can be handed over with no loss should be. */
  get leaving(): AbortSignal {
    return this.#leave.signal;
  }

  askToLeave(): void {
    this.#leave.abort(null);
  }

  /** Runs one step of the turn, unless the attempt has been stopped, and notes its time for the run's metadata. */
  async step<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    this.signal.throwIfAborted();
    return this.report.steps.run(name, work);
  }

  /** A transaction that holds the locks on session, lane and run, and has checked the fence. */
  write<Result>(work: (tx: Sql, run: LockedRun) => Promise<Result>): Promise<Result> {
    return this.db.transaction(async (tx) => work(tx, requireLease(await lockRun(tx, this.claim), this.claim)));
  }

  /** The same for work that is safe to repeat. It outlasts an outage for as long as the lease does. */
  readonly writeDespiteOutage: Attempt["write"] = (work) =>
    despiteOutage(
      () => this.write(work),
      () => this.lease.held,
    );

  /** Must be committed before anything that a rollback cannot undo. A lost attempt is then not run again unasked. */
  async markTouchedOutside(): Promise<void> {
    const { runId } = this.claim;
    await this.writeDespiteOutage(async (tx) => {
      if (this.signal.reason instanceof HandedBack) throw this.signal.reason;
      await tx.query("UPDATE runs SET touched_outside = true WHERE id = $1", [runId]);
      // It may have been shortened, for an attempt that could still be stopped in time.
      await this.lease.renewIn(tx);
    });
  }

  /** Stops the attempt's timers, and says how it ended. */
  release(): AttemptEnd {
    const { steps, progress, modelRetries } = this.report;
    this.lease.release();
    this.slot.release();
    const ms = steps.end(this.ended.outcome, this.ended.code);
    const { runId, sessionId, componentType, componentId, attempt, request } = this.claim;
    const runKind = request.operation?.kind ?? "turn";
    const measured = { ms, timings: steps.timings, usage: progress.usage, modelRetries };
    return { runId, sessionId, componentType, componentId, runKind, attempt, ...this.ended, ...measured };
  }
}
