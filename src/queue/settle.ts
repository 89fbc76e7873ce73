import { type ErrorCode, type Failure, persistenceFailed } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { RunStatus } from "../core/run.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";
import type { OutageStage } from "./dependency.js";
import { type Finishing, finish, finishAlone, type LockedRun, lockRun } from "./finish.js";
import { hold, putBack } from "./hold.js";
import { type Lease, leaseLost } from "./lease.js";
import type { RunResult } from "./records.js";
import { retriedEvent } from "./retried.js";
import { type AttemptPolicy, despiteOutage, forSeconds, nextAttempt } from "./retry.js";

/** The transactions that end an attempt. Each is safe to repeat after a lost answer. */

export const cancelled = (): Error => new DOMException("The run was cancelled.", "AbortError");

export interface AttemptOutcome {
  /** `postponed`: it waits out an outage, at no cost to its attempts. `lost`: this worker had no say any more. */
  outcome: "completed" | "cancelled" | "failed" | "retried" | "postponed" | "paused" | "lost";
  code?: ErrorCode;
}

export interface Commit<Published> {
  /** The statuses that show, after an unanswered COMMIT, that it went through. */
  committedAs: RunStatus[];
  publish(tx: Sql): Promise<Published>;
  conclude(tx: Sql, run: LockedRun): Promise<void>;
}

/** `published` is what an earlier try came to, if it is in doubt whether that one committed. */
export function commit<Published>(
  db: Database,
  claim: Claim,
  lease: Lease,
  { committedAs, publish, conclude }: Commit<Published>,
  published?: { value: Published },
): Promise<Published> {
  const work = async (tx: Sql): Promise<Published> => {
    // The lock waits for an earlier try that is still in doubt, so the row then tells what became of it.
    const run = await lockRun(tx, claim);
    if (published && run?.attempt === claim.attempt && committedAs.includes(run.status)) return published.value;
    if (run?.fence !== claim.fence) throw leaseLost();
    if (run.cancelRequested) throw cancelled();
    published = { value: await publish(tx) };
    await conclude(tx, run);
    return published.value;
  };
  return despiteOutage(
    () => db.transaction(work),
    () => lease.held,
  ).catch((error: unknown) => {
    throw error instanceof DOMException ? error : persistenceFailed("the turn", error);
  });
}

/** Completes a run that has nothing to publish: in one statement if it can, and else as any other. */
export async function commitResult(
  db: Database,
  claim: Claim,
  lease: Lease,
  { result, how }: { result: RunResult; how: Finishing },
): Promise<void> {
  // The transaction meets any fault again, and reports it.
  const done = await finishAlone(db, claim, result, how).catch(() => "in doubt" as const);
  if (done === true) return;
  const conclude: Commit<void>["conclude"] = (tx, run) => finish(tx, run, result, how);
  const earlier = done === "in doubt" ? { value: undefined } : undefined;
  await commit(db, claim, lease, { committedAs: ["COMPLETED"], publish: async () => {}, conclude }, earlier);
}

interface Failed {
  error: Failure;
  /** If an outage interrupted it. */
  stage: OutageStage | undefined;
  /** What the run ends with, and what a retry goes back to. */
  partial: RunResult;
  beforePause: RunResult;
  policy: AttemptPolicy;
}

/** Cancels, retries or fails the run of an attempt that did not complete. */
export function settleFailure(
  db: Database,
  claim: Claim,
  settings: QueueSettings,
  { error, stage, partial, beforePause, policy }: Failed,
): Promise<AttemptOutcome> {
  const { code } = error;
  const work = async (tx: Sql): Promise<AttemptOutcome> => {
    const run = await lockRun(tx, claim);
    if (run?.fence !== claim.fence) return { outcome: "lost" };
    if (run.cancelRequested) {
      await finish(tx, run, { ...partial, cancellationStage: "EXECUTING" });
      return { outcome: "cancelled" };
    }
    if (stage === "unstarted") {
      await putBack(tx, run, error);
      return { outcome: "postponed", code };
    }
    const retry = nextAttempt({ code, stage, touchedOutside: run.touchedOutside }, claim, policy, settings);
    const event = retriedEvent(run.attempt, error);
    if (retry) await hold(tx, run, { ...retry, carried: { ...beforePause, usage: partial.usage }, event });
    else await finish(tx, run, { ...partial, error });
    return { outcome: retry?.reason === "postponed" ? "postponed" : retry ? "retried" : "failed", code };
  };
  return despiteOutage(() => db.transaction(work), forSeconds(settings.leaseSeconds)).catch((cause: unknown) => {
    throw persistenceFailed("the end of the run", cause);
  });
}
