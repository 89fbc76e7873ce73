import { TurnholdError } from "../core/errors.js";
import { Periodic } from "../core/periodic.js";
import type { QueueSettings } from "../core/queue-settings.js";
import { type Approval, isAtRest, type Run, type SteerReceipt } from "../core/run.js";
import type { Database } from "../db/database.js";
import type { Attempt, AttemptEnd } from "./attempt.js";
import { Children } from "./children.js";
import { deleteAbandonedEdits } from "./edit-run.js";
import type { RunIdentity } from "./event-log.js";
import type { Executor } from "./executor.js";
import { followUpOf, submissionOf } from "./follow-up.js";
import { continueRun, failUnclaimed, requestCancel, requestInterrupt, wakeParents } from "./intervene.js";
import { expireJobs } from "./jobs.js";
import { Outages } from "./outages.js";
import { readRun, readRunOutline, runNotFound, runOf } from "./records.js";
import { checkRequeue, repeatsOf, retryOf } from "./requeue.js";
import { despiteOutage, forSeconds } from "./retry.js";
import { type AwaitedRun, RunWaiters, type WaitOptions } from "./run-waiters.js";
import { type Submission, submit } from "./submit.js";
import { type SteerSubmission, storeSteer } from "./submit-steer.js";
import { SHORTEN_EVERY_SECONDS, shortenAbsentLeases } from "./takeover.js";
import { expireUploads } from "./uploads.js";
import { Watch } from "./watch.js";
import { Worker } from "./worker.js";

/** A caller outlasts an outage of this many leases, which is long enough for a lost turn to be taken up again. */
const OUTAGE_WAIT_LEASES = 4;
/** Long enough to learn what became of a submission whose answer was lost, and short enough for a client to wait. */
const SUBMIT_RETRY_SECONDS = 2;
const UPKEEP_SECONDS = 30;

export const databaseClosed = (): TurnholdError =>
  new TurnholdError("closed", "This PostgresDb was closed. Construct a new one.");

/** Submits, executes, watches and cancels the runs of one database. */
export class Queue {
  readonly db: Database;
  readonly worker: Worker;
  /** It only watches: some worker has to run what it waits for. */
  readonly watch: Watch;
  readonly outages: Outages;
  /** `configure` changes them in place. */
  readonly settings: QueueSettings;
  readonly #waiters: RunWaiters;
  readonly #starting = new Set<Promise<unknown>>();
  readonly #waking: Periodic;
  readonly #shortening: Periodic;
  #upkeep: Periodic;
  #closed = false;

  constructor(db: Database, settings: QueueSettings) {
    this.db = db;
    this.settings = { ...settings };
    this.watch = new Watch(db, (read, signal) => this.#despiteOutage(read, signal));
    this.outages = new Outages(db.forTurns, this.settings);
    this.worker = new Worker(db.forTurns, this.settings, this.outages, (claim) => this.watch.claimed(claim));
    this.#waiters = new RunWaiters(this.worker, this.watch, (runId) => this.requestCancel(runId));
    this.#upkeep = this.#startUpkeep();
    this.#waking = new Periodic("wake paused parents", UPKEEP_SECONDS, () => wakeParents(db));
    this.#shortening = new Periodic("look for dead replicas", SHORTEN_EVERY_SECONDS, async () => {
      if (this.worker.hasInterest) await shortenAbsentLeases(db.forTurns);
    });
    db.subscribe((notice) => {
      if (notice === undefined || notice === "unpaused") this.#waking.soon();
    });
  }

  childrenOf(attempt: Attempt): Children {
    const children = attempt.children instanceof Children ? attempt.children : new Children(this, attempt);
    attempt.children = children;
    return children;
  }

  /** Hears of each attempt that ends in this process. Returns the function that stops that. */
  observe(listener: (end: AttemptEnd) => void): () => void {
    this.worker.observers.add(listener);
    return () => this.worker.observers.delete(listener);
  }

  /** Stores a run, or finds the outline of the one that its key already stands for. */
  async submit(submission: Submission): Promise<{ run: Run; created: boolean }> {
    if (this.#closed) throw databaseClosed();
    const { runId, sessionId, userId, component, request } = submission;
    const stored = await despiteOutage(
      () => submit(this.db, submission, this.settings),
      forSeconds(SUBMIT_RETRY_SECONDS),
    );
    if (typeof stored === "string") return { run: await this.readOutline(stored), created: stored === runId };
    this.watch.submitted(runId);
    // Also for an earlier run: the claim that it brought about skips a lane that this submission has locked.
    if (stored.unclaimed) this.worker.wake();
    const columns = {
      runId,
      sessionId,
      userId,
      componentType: component.type,
      componentId: component.id,
      status: "PENDING",
      attempts: 0,
    };
    const { sessionSeq, createdAt, waitingOn } = stored;
    const row = { ...columns, sessionSeq, createdAt, waitingOn, request, result: null };
    return { run: runOf(row), created: true };
  }

  /** Submits a run and attends it, as one step, so that closing cannot come between and leave it behind. */
  start(submission: Submission, executor: Executor, cancelOn: AbortSignal | undefined): Promise<AwaitedRun> {
    const starting = this.submit(submission)
      .then(({ run, created }) => this.attend(run, executor, { owned: created, cancelOn }))
      .finally(() => this.#starting.delete(starting));
    this.#starting.add(starting);
    return starting;
  }

  /** Has a new run go on from a failed or cancelled one, at the back of its session, once. Resolves with the new run's id. */
  async requeue(runId: string, { force = false }: { force?: boolean } = {}): Promise<string> {
    const repeat = (await repeatsOf(this.db, [runId])).get(runId);
    if (repeat) return repeat;
    const again = await retryOf(this.db, runId);
    await checkRequeue(this.db, runId, force ? 0 : this.settings.leaseSeconds);
    return (await this.submit(again)).run.runId;
  }

  /** Gives a message to a run, or makes it the session's next if that is too late. */
  async steer(steer: SteerSubmission): Promise<SteerReceipt> {
    if (this.#closed) throw databaseClosed();
    const { runId, body, attachments, sent } = steer;
    const stored = await despiteOutage(() => storeSteer(this.db, steer), forSeconds(SUBMIT_RETRY_SECONDS));
    if (stored) return stored;
    const steered = await submissionOf(this.db, runId);
    const next = followUpOf(steered, (await this.readOutline(runId)).plan, body);
    // With a key, the run keeps the fingerprint that a retry is compared with.
    const request = { ...steer.asOwnRun(next.request, steered.request), idempotencyKey: `steer ${body.steerId}` };
    const { run } = await this.submit({ ...next, request, attachments, sent });
    return { steerId: body.steerId, runId: run.runId, sessionId: run.sessionId, steered: false };
  }

  /** A child is only watched: its parent's attempt is the one to execute it. */
  attend(run: RunIdentity & Pick<Run, "parentRunId">, executor: Executor, how: WaitOptions): AwaitedRun {
    return this.#waiters.add(run, executor, how);
  }

  /** Resolves with the run once it is final, which is as `COMPLETED` if the commit came first. */
  async cancel(runId: string, executor: Executor): Promise<Run> {
    await this.requestCancel(runId);
    return this.#ended(runId, executor);
  }

  /** The same, but a turn in a sandbox commits what it has done. */
  async interrupt(runId: string, executor: Executor): Promise<Run> {
    await this.requestInterrupt(runId);
    return this.#ended(runId, executor);
  }

  requestInterrupt(runId: string): Promise<void> {
    return this.#despiteOutage(() => requestInterrupt(this.db, runId));
  }

  async #ended(runId: string, executor: Executor): Promise<Run> {
    const run = await this.read(runId);
    this.#waiters.followUp(run, executor, true);
    // Waiting on it makes this process the one to settle it, should its worker have died.
    return isAtRest(run.status) ? run : this.attend(run, executor, { owned: false }).finished;
  }

  /** Settles a waiting or paused run at once, and has a running one stopped. */
  requestCancel(runId: string): Promise<void> {
    return this.#despiteOutage(() => requestCancel(this.db, runId));
  }

  /** Answers a paused run. Resolves with the index of its `RunContinued` event. */
  async continue(runId: string, approvals: Approval[], answeredBefore?: number): Promise<number> {
    if (this.#closed) throw databaseClosed();
    const index = await continueRun(this.db, runId, approvals, answeredBefore);
    this.worker.wake();
    return index;
  }

  async read(runId: string, how = readRun): Promise<Run> {
    const run = await this.#despiteOutage(() => how(this.db, runId));
    if (!run) throw runNotFound(runId);
    return run;
  }

  /** Without its tool calls, its children and its steps. */
  readOutline(runId: string): Promise<Run> {
    return this.read(runId, readRunOutline);
  }

  #despiteOutage<Result>(work: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const mayRetry = forSeconds(this.settings.leaseSeconds * OUTAGE_WAIT_LEASES);
    return despiteOutage(work, () => !this.#closed && !signal?.aborted && mayRetry());
  }

  #startUpkeep(): Periodic {
    const { unclaimedSeconds, retentionSeconds } = this.settings;
    const seconds = Math.min(UPKEEP_SECONDS, unclaimedSeconds / 4, retentionSeconds);
    let first = true;
    return new Periodic("tidy the queue", seconds, async (signal) => {
      await this.worker.markWanted(seconds);
      // Not at start: after a long outage, every waiting run is overdue, and this process may be about to serve it.
      if (!first) await failUnclaimed(this.db, unclaimedSeconds);
      first = false;
      await expireJobs(this.db, retentionSeconds, signal);
      await expireUploads(this.db);
      await deleteAbandonedEdits(this.db);
    });
  }

  /** Replaces the settings, for all of this process's use of the database. */
  async configure(settings: QueueSettings): Promise<void> {
    Object.assign(this.settings, settings);
    const stopping = this.#upkeep.stop();
    this.#upkeep = this.#startUpkeep();
    await stopping;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#starting);
    await Promise.all([this.#upkeep.stop(), this.#waking.stop(), this.#shortening.stop()]);
    await this.#waiters.end(databaseClosed());
    await this.worker.drain(0);
    await this.outages.close();
  }
}
