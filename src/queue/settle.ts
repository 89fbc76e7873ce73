import { hasCode, persistenceFailed, toFailure } from "../core/errors.js";
import type { EventBody } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { Attempt, AttemptOutcome } from "./attempt.js";
import { HandedBack } from "./dependency.js";
import { finish, lockRun } from "./finish.js";
import { dropLivePause, hold, putBack } from "./hold.js";
import { approvalLost } from "./live-pause.js";
import type { NextAttempt } from "./retry.js";
import { despiteOutage, forSeconds, nextAttempt, setbackOf } from "./retry.js";
import { keptOf, readProgress, savepointIn } from "./savepoint.js";

const AT_ONCE: NextAttempt = { reason: "postponed", delaySeconds: 0 };
const OUTCOMES = { lost: "retried", failed: "retried", postponed: "postponed", handover: "postponed" } as const;

/** Cancels, retries or fails the run of an attempt that did not commit. Safe to repeat after a lost answer. */
export async function settleFailure(attempt: Attempt, thrown: unknown): Promise<AttemptOutcome> {
  const { db, claim, settings, signal, report } = attempt;
  // What an executor throws while it is being stopped is only a consequence.
  const cause = signal.aborted ? signal.reason : thrown;
  const lostItsHarness = hasCode(cause, "lease_lost", "computer_lost");
  const error = toFailure(lostItsHarness && report.awaitsAnswer && !attempt.savepoint ? approvalLost() : cause);
  const { code } = error;
  const { stage, dependency, delaySeconds } = cause instanceof HandedBack ? cause : {};
  const next = (touchedOutside: boolean, { lostAttempts }: { lostAttempts: number }): NextAttempt | undefined =>
    nextAttempt({ code, stage, touchedOutside }, { ...claim, lostAttempts }, report.policy, settings);
  await attempt.children?.stop(!next(false, claim) && code !== "lease_lost");
  await report.close();
  const partial = report.result();

  const work = async (tx: Sql): Promise<AttemptOutcome> => {
    const run = await lockRun(tx, claim);
    if (run?.fence !== claim.fence) return { outcome: "lost" };
    const stored = await readProgress(tx, run.runId);
    const savepoint = savepointIn(stored.saved);
    if (run.cancelRequested || (run.interruptRequested && !savepoint)) {
      await finish(tx, run, { ...partial, cancellationStage: "EXECUTING" });
      return { outcome: "cancelled" };
    }
    if (run.status === "PAUSED" && savepoint && (lostItsHarness || stage === "lost")) {
      await dropLivePause(tx, run);
      return { outcome: "paused" };
    }
    if (stage === "unstarted") {
      await putBack(tx, run, dependency && error, delaySeconds);
      return { outcome: "postponed", code };
    }
    // An attempt that begins with the interrupt commits the savepoint, and needs no computer for that.
    const isInterrupted = run.interruptRequested && (claim.takeover || !claim.interruptRequested);
    const retry = isInterrupted ? AT_ONCE : next(run.touchedOutside, stored);
    if (!retry) {
      await finish(tx, run, { ...partial, error });
      return { outcome: "failed", code };
    }
    const setback = setbackOf(error);
    const isQuiet = isInterrupted || retry.reason === "handover";
    const carried = { ...keptOf(stored), usage: partial.usage, setback: isQuiet ? undefined : setback };
    // What no longer holds after a savepoint is told by the attempt that goes on from it.
    const retried: EventBody = { type: "RunRetried", attempt: run.attempt, error: setback };
    await hold(tx, run, { ...retry, carried, event: isInterrupted || savepoint?.midTurn ? undefined : retried });
    return { outcome: OUTCOMES[retry.reason], code };
  };
  return despiteOutage(() => db.transaction(work), forSeconds(settings.leaseSeconds)).catch((failure: unknown) => {
    throw persistenceFailed("the end of the run", failure);
  });
}
