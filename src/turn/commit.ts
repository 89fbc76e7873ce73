import { markWarm, retireWarm, type WarmTerms } from "../computers/records.js";
import { persistenceFailed } from "../core/errors.js";
import type { PendingApproval, RunStatus } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { Attempt, AttemptOutcome } from "../queue/attempt.js";
import type { Claim } from "../queue/claim.js";
import { finish, finishAlone, type LockedRun, lockRun } from "../queue/finish.js";
import { hold } from "../queue/hold.js";
import { cancelled, requireLease } from "../queue/lease.js";
import { forgetOutsideCalls } from "../queue/outside-calls.js";
import type { RunResult } from "../queue/records.js";
import type { Report } from "../queue/report.js";
import { despiteOutage } from "../queue/retry.js";
import { deleteUploads } from "../queue/uploads.js";
import { storeExchange } from "../sessions/exchanges.js";
import { type Publication, publishCheckpoint } from "../sessions/publish.js";
import { saveNativeId } from "../sessions/records.js";
import { rewind } from "../sessions/timeline.js";

/** How an attempt ends well: with its answer, or with calls that wait for theirs. The next attempt finds `saved`. */
type Ending = { result: Partial<RunResult> } | { pendingApprovals: PendingApproval[]; saved: object };

/** What commits together with the ending, or not at all. */
interface Writes {
  /** What it throws leaves all uncommitted. */
  precondition?: ((tx: Sql) => Promise<void>) | undefined;
  checkpoint?: Publication;
  /** Staged files that the checkpoint now holds. */
  usedUploads?: string[];
  /** The computer stays for the next turn, and this replica is preferred for that. */
  warm?: WarmTerms | undefined;
  /** The checkpoint came from no computer, so one that is warm holds an older one. */
  outdatesWarm?: boolean;
  /** The session's new recovery point. Null is its start. */
  rewindTo?: string | null;
  /** The conversation of an agent on the host. */
  nativeId?: string;
  /** A model agent's addition to its history. */
  exchange?: string;
}

/**
 * The one transaction in which a run completes or pauses, whatever its component. If this throws, nothing was
 * committed, or else the database stayed away for so long that the lease is gone.
 *
 * A paused run gives up its lease and its slot, but keeps its place, and so holds its session.
 */
export async function commit(attempt: Attempt, ending: Ending, writes?: Writes): Promise<{ isWarm: boolean }> {
  const { db, claim, lease, report, journal } = attempt;
  const { precondition, checkpoint, usedUploads, warm, outdatesWarm, rewindTo, nativeId, exchange } = writes ?? {};
  const completes = "result" in ending;
  await attempt.children?.stop(completes);
  const steps = completes && claim.componentType === "workflow" ? await journal.steps() : undefined;
  const finishing = { metadata: claim.request.metadata, steps, warmSeconds: warm?.awake ? undefined : warm?.seconds };
  await report.close();

  let inDoubt = false;
  let isWarm = false;
  async function transaction(tx: Sql): Promise<void> {
    // The lock waits for an earlier try whose answer was lost, so the row then tells what became of that.
    const locked = await lockRun(tx, claim);
    if (inDoubt && wentThrough(locked, claim, ending)) return;
    const run = requireLease(locked, claim);
    // A run that paused with an interrupt unanswered would wait for a person who has asked it to stop.
    if (run.cancelRequested || (run.interruptRequested && !completes)) throw cancelled();
    await precondition?.(tx);
    if (usedUploads) await deleteUploads(tx, usedUploads);
    if (warm) isWarm = await markWarm(tx, warm);
    if (checkpoint) await publishCheckpoint(tx, checkpoint);
    if (checkpoint && !completes) await forgetOutsideCalls(tx, claim.runId);
    if (rewindTo !== undefined) await rewind(tx, claim.sessionId, rewindTo, claim.runId);
    if (rewindTo !== undefined || outdatesWarm) await retireWarm(tx, claim.sessionId, claim.componentId);
    if (nativeId) await tryToSaveNativeId(tx, attempt, nativeId);
    if (exchange) await storeExchange(tx, claim.runId, exchange);
    inDoubt = true;
    if ("result" in ending) await finish(tx, run, report.result(ending.result), finishing);
    else await hold(tx, run, { reason: "paused", saved: ending.saved, ...pauseOf(attempt, ending.pendingApprovals) });
  }

  await attempt.step("commit", async () => {
    if (completes && !writes) {
      // A result by itself takes one round trip, not four. The transaction meets any fault again, and reports it.
      const done = await finishAlone(db, claim, report.result(ending.result), finishing).catch(() => undefined);
      if (done) return;
      inDoubt = done === undefined;
    }
    await despiteOutage(
      () => db.transaction(transaction),
      () => lease.held,
    ).catch((error: unknown) => {
      throw error instanceof DOMException ? error : persistenceFailed("the turn", error);
    });
  });
  attempt.ended = completes ? outcomeOf(ending.result) : { outcome: "paused" };
  return { isWarm };
}

/** A result has an error only where a run was refused, and its computer is to stay. */
function outcomeOf({ error, metadata, stopReason }: Partial<RunResult>): AttemptOutcome {
  if (error) return { outcome: "failed", code: error.code };
  return { outcome: "completed", resumed: metadata?.sandbox?.resumed, stopReason };
}

/** A run that paused may have been continued since. */
function wentThrough(run: LockedRun | undefined, claim: Claim, ending: Ending): boolean {
  const statuses: RunStatus[] =
    "result" in ending ? [ending.result.error ? "ERROR" : "COMPLETED"] : ["PAUSED", "PENDING"];
  return run?.attempt === claim.attempt && statuses.includes(run.status);
}

/** A pause also asks what the attempt's paused children do. */
function pauseOf({ report, children }: Attempt, own: PendingApproval[]): ReturnType<Report["pausedAt"]> {
  return report.pausedAt(children?.questions(own) ?? { pendingApprovals: own });
}

/** The run can do without it, unless persistence is strict. */
async function tryToSaveNativeId(tx: Sql, { claim, report }: Attempt, nativeId: string): Promise<void> {
  const what = "the conversation's id";
  await tx.query("SAVEPOINT optional_write");
  try {
    await saveNativeId(tx, claim.sessionId, nativeId);
  } catch (error) {
    if (!report.tolerate(what, error)) throw persistenceFailed(what, error);
    await tx.query("ROLLBACK TO optional_write");
  }
}
