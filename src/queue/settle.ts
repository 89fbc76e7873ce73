import { hasCode, persistenceFailed, toFailure } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { Attempt, AttemptOutcome } from "./attempt.js";
import { Interrupted } from "./dependency.js";
import { finish, lockRun } from "./finish.js";
import { hold, putBack } from "./hold.js";
import { approvalLost } from "./live-pause.js";
import { despiteOutage, forSeconds, nextAttempt, retriedEvent } from "./retry.js";

/** Cancels, retries or fails the run of an attempt that did not commit. Safe to repeat after a lost answer. */
export async function settleFailure(attempt: Attempt, thrown: unknown): Promise<AttemptOutcome> {
  const { db, claim, settings, signal, report } = attempt;
  // What an executor throws while it is being stopped is only a consequence.
  const cause = signal.aborted ? signal.reason : thrown;
  const error = toFailure(
    report.awaitsAnswer && hasCode(cause, "lease_lost", "computer_lost") ? approvalLost() : cause,
  );
  const { code } = error;
  const { policy, beforePause } = report;
  const { stage, dependency } = cause instanceof Interrupted ? cause : {};
  const retryIf = (touchedOutside: boolean): ReturnType<typeof nextAttempt> =>
    nextAttempt({ code, stage, touchedOutside }, claim, policy, settings);
  await attempt.children?.stop(!retryIf(false) && code !== "lease_lost");
  await report.close();
  const partial = report.result();
  const work = async (tx: Sql): Promise<AttemptOutcome> => {
    const run = await lockRun(tx, claim);
    if (run?.fence !== claim.fence) return { outcome: "lost" };
    if (run.cancelRequested) {
      await finish(tx, run, { ...partial, cancellationStage: "EXECUTING" });
      return { outcome: "cancelled" };
    }
    if (stage === "unstarted") {
      await putBack(tx, run, dependency && error);
      return { outcome: "postponed", code };
    }
    const retry = retryIf(run.touchedOutside);
    const event = retriedEvent(run.attempt, error);
    if (retry) await hold(tx, run, { ...retry, carried: { ...beforePause, usage: partial.usage }, event });
    else await finish(tx, run, { ...partial, error });
    return { outcome: retry?.reason === "postponed" ? "postponed" : retry ? "retried" : "failed", code };
  };
  return despiteOutage(() => db.transaction(work), forSeconds(settings.leaseSeconds)).catch((failure: unknown) => {
    throw persistenceFailed("the end of the run", failure);
  });
}
