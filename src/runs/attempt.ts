import type { Database } from "../db/database.js";
import type { Sql, Transact } from "../db/sql.js";
import { hasCode, messageOf, TurnholdError, toFailure, warn } from "../protocol/errors.js";
import type { QueueSettings } from "../protocol/queue-settings.js";
import type { RunContext, RunMetadata } from "../protocol/run.js";
import type { EmitTurnEvent, Usage } from "../protocol/turn.js";
import { addUsage } from "../protocol/usage.js";
import type { Claim } from "./claim.js";
import { appendEvents } from "./event-log.js";
import { EventWriter } from "./event-writer.js";
import { finish, lockRun, requeue } from "./finish.js";
import { Lease, leaseLost } from "./lease.js";
import { Progress } from "./progress.js";
import { EMPTY_RESULT, type RunResult } from "./records.js";
import { type AttemptPolicy, despiteOutage, forSeconds, nextAttempt } from "./retry.js";

/** What a turn that went well came to. */
export type Completion = Pick<RunResult, "content" | "output" | "model" | "metadata">;

const cancelled = (): Error => new DOMException("The run was cancelled.", "AbortError");

function persistenceFailed(what: string, error: unknown): TurnholdError {
  if (error instanceof TurnholdError) return error;
  const message = `The database refused to store ${what} (${messageOf(error)}). Check its disk and its log.`;
  return new TurnholdError("persistence_failed", message, { cause: error });
}

/** One try at a run, under a lease. Every write that it makes checks the fence. */
export class Attempt {
  readonly claim: Claim;
  /** For reads. Writes go through {@link write}. */
  readonly db: Database;
  readonly context: RunContext;
  /** Aborts on a cancel, the timeout or the loss of the lease. */
  readonly signal: AbortSignal;
  readonly #policy: AttemptPolicy;
  readonly #settings: QueueSettings;
  readonly #stop = new AbortController();
  readonly #lease: Lease;
  readonly #timeout: NodeJS.Timeout;
  readonly #events: EventWriter;
  readonly #progress: Progress;
  readonly #timings: Record<string, number> = {};
  readonly #warnings = new Set<string>();
  #ended = false;

  constructor(db: Database, claim: Claim, policy: AttemptPolicy, settings: QueueSettings) {
    const { runId, sessionId, componentId: agentId, userId, request } = claim;
    this.claim = claim;
    this.signal = this.#stop.signal;
    const metadata = structuredClone(request.metadata ?? {});
    this.context = { runId, sessionId, agentId, userId: userId ?? undefined, metadata, signal: this.signal };
    this.db = db;
    this.#policy = policy;
    this.#settings = settings;
    this.#progress = new Progress((claim.result ?? EMPTY_RESULT).usage, policy.maxToolOutputBytes);
    this.#events = new EventWriter(claim.eventCount, (index, batch) => this.#storeEvents(index, batch));
    this.#lease = new Lease(db, claim, settings.leaseSeconds, {
      onLost: () => this.abort(leaseLost()),
      onCancelRequested: () => this.abort(cancelled()),
    });
    this.#timeout = setTimeout(() => {
      const message = `The turn took over ${settings.timeoutSeconds} s. Split the task, or raise queue.timeoutSeconds.`;
      this.abort(new TurnholdError("turn_timeout", message));
    }, settings.timeoutSeconds * 1000);
    if (claim.eventCount === 0 && !claim.takeover) void this.#events.write({ type: "RunStarted" });
  }

  abort(reason: Error): void {
    this.#stop.abort(reason);
  }

  /** Reads the cancel flag now, rather than at the next renewal. */
  readonly checkForCancel = (): void => {
    this.db.query("SELECT FROM runs WHERE id = $1 AND cancel_requested", [this.claim.runId]).then(
      (flagged) => flagged.length > 0 && this.abort(cancelled()),
      () => {},
    );
  };

  readonly emit: EmitTurnEvent = async (reported) => {
    const event = this.#ended ? undefined : this.#progress.record(reported);
    if (event) await this.#events.write(event);
  };

  addUsage(usage: Usage): void {
    this.#progress.usage = addUsage(this.#progress.usage, usage);
  }

  /** Runs one step of the turn, unless the attempt has been stopped, and notes its time for the run's metadata. */
  async step<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    this.signal.throwIfAborted();
    const started = performance.now();
    try {
      return await work();
    } finally {
      this.#timings[name] = Math.round((performance.now() - started) * 10) / 10;
    }
  }

  /** A transaction that holds the locks on session, lane and run, and has checked the fence. */
  readonly write: Transact = (work) =>
    this.db.transaction(async (tx) => {
      if ((await lockRun(tx, this.claim))?.fence !== this.claim.fence) throw leaseLost();
      return work(tx);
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
   * else the database stayed away for so long that the lease is gone.
   */
  async complete<Published>(completion: Completion, publish: (tx: Sql) => Promise<Published>): Promise<Published> {
    this.#ended = true;
    await this.#events.drain();
    this.signal.throwIfAborted();
    const { runId, fence, attempt, request } = this.claim;
    let published: { value: Published } | undefined;
    const commit = (): Promise<Published> =>
      this.db.transaction(async (tx) => {
        const run = await lockRun(tx, this.claim);
        // After an unanswered COMMIT, the lock has waited for that transaction, and the row tells what became of it.
        if (published && run?.status === "COMPLETED" && run.attempt === attempt) return published.value;
        if (run?.fence !== fence) throw leaseLost();
        if (run.cancelRequested) throw cancelled();
        published = { value: await publish(tx) };
        await finish(tx, runId, this.#result(completion), request.metadata);
        return published.value;
      });
    return despiteOutage(commit, () => this.#lease.held).catch((error: unknown) => {
      throw error instanceof DOMException ? error : persistenceFailed("the turn", error);
    });
  }

  /** Settles an attempt that did not complete: cancelled, retried or failed. Resolves true if the run goes on. */
  async fail(thrown: unknown): Promise<boolean> {
    this.#ended = true;
    await this.#events.drain();
    // What an executor throws while it is being stopped is only a consequence.
    const error = toFailure(this.signal.aborted ? this.signal.reason : thrown);
    const { runId, fence, attempt } = this.claim;
    const partial = this.#result({ content: this.#progress.text, metadata: {} });
    const settle = (): Promise<boolean> =>
      this.db.transaction(async (tx) => {
        const run = await lockRun(tx, this.claim);
        if (run?.fence !== fence) return false;
        const retry = !run.cancelRequested && nextAttempt(error.code, run.touchedOutside, this.claim, this.#policy);
        if (retry) {
          const carried = { ...EMPTY_RESULT, usage: partial.usage };
          await requeue(tx, runId, { ...retry, carried, event: { type: "RunRetried", attempt, error } });
        } else {
          await finish(tx, runId, {
            ...partial,
            ...(run.cancelRequested ? { cancellationStage: "EXECUTING" } : { error }),
          });
        }
        return Boolean(retry);
      });
    return despiteOutage(settle, forSeconds(this.#settings.leaseSeconds)).catch((cause: unknown) => {
      throw persistenceFailed("the end of the run", cause);
    });
  }

  release(): void {
    this.#lease.release();
    clearTimeout(this.#timeout);
  }

  #result(completion: Completion): RunResult {
    const metadata: RunMetadata = { ...completion.metadata, timings: this.#timings };
    if (this.#warnings.size > 0) metadata.warnings = [...this.#warnings];
    return { ...completion, tools: this.#progress.tools, usage: this.#progress.usage, metadata };
  }

  async #storeEvents(firstIndex: number, batch: string[]): Promise<boolean> {
    if (hasCode(this.signal.reason, "lease_lost", "persistence_failed")) return false;
    try {
      await despiteOutage(
        () => appendEvents(this.db, this.claim, firstIndex, batch),
        () => this.#lease.held,
      );
      return true;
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
