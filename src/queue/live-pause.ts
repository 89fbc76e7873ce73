import { addAbortListener } from "node:events";
import { TurnholdError } from "../core/errors.js";
import type { PendingApproval } from "../core/run.js";
import { Wakeup } from "../core/wakeup.js";
import type { Database } from "../db/database.js";
import type { Attempt } from "./attempt.js";
import { processStopped } from "./dependency.js";
import { holdLive } from "./hold.js";
import { cancelled, leaseLost } from "./lease.js";
import type { AnsweredCall } from "./records.js";
import { despiteOutage } from "./retry.js";

/** Covers a notice that was missed. */
const BACKSTOP_MS = 3_000;

export function approvalLost(): TurnholdError {
  return new TurnholdError(
    "approval_lost",
    "The run was waiting for an approval in a live harness, and its process or computer is gone. The call was not made. Submit the turn again.",
  );
}

/** Pauses the run but keeps its lease, for a harness that can only wait alive. One at a time. */
export async function pauseLive(attempt: Attempt, calls: PendingApproval[]): Promise<AnsweredCall[]> {
  const { db, claim, settings, report, slot } = attempt;
  const signal = AbortSignal.any([attempt.signal, report.closed]);
  let answers: AnsweredCall[] = [];
  const wait = async (): Promise<number> => {
    await attempt.write(async (tx, run) => {
      signal.throwIfAborted();
      if (run.cancelRequested || run.interruptRequested) throw cancelled();
      await holdLive(tx, run, report.pausedAt({ pendingApprovals: calls }));
    });
    report.awaitsAnswer = true;
    // With a savepoint it loses nothing by leaving at once, and the run stays paused.
    const leaving =
      attempt.savepoint && addAbortListener(attempt.leaving, () => attempt.abort(processStopped("leaving")));
    const continued = await awaitAnswers(db, claim.runId, settings.livePauseSeconds, signal).finally(() =>
      leaving?.[Symbol.dispose](),
    );
    report.awaitsAnswer = false;
    ({ answers } = continued);
    return continued.eventCount;
  };
  await slot.lendForLivePause(() => report.events.aside(wait));
  report.progress.approvals.push(...answers.map(({ call: _, ...approval }) => approval));
  return answers;
}

/** Waits until any replica has stored the answers. */
async function awaitAnswers(
  db: Database,
  runId: string,
  seconds: number,
  signal: AbortSignal,
): Promise<{ answers: AnsweredCall[]; eventCount: number }> {
  const wakeup = new Wakeup();
  const unsubscribe = db.subscribe((notice) => {
    if (notice === undefined || notice === `continued ${runId}`) wakeup.notify();
  });
  signal.addEventListener("abort", wakeup.notify);
  const read = (): Promise<{ answers: AnsweredCall[] | null; eventCount: number }[]> =>
    db.query(`SELECT answers, event_count AS "eventCount" FROM runs WHERE id = $1`, [runId]);
  try {
    for (const deadline = performance.now() + seconds * 1000; ; ) {
      const [run] = await despiteOutage(read, () => !signal.aborted);
      signal.throwIfAborted();
      if (!run) throw leaseLost();
      if (run.answers) return { answers: run.answers, eventCount: run.eventCount };
      const left = deadline - performance.now();
      if (left <= 0) {
        const remedy = "Submit the turn again, or raise queue.livePauseSeconds.";
        throw new TurnholdError(
          "approval_expired",
          `Nobody answered within ${seconds} s, so the call was not made. ${remedy}`,
        );
      }
      await wakeup.wait(Math.min(left, BACKSTOP_MS));
    }
  } finally {
    signal.removeEventListener("abort", wakeup.notify);
    unsubscribe();
  }
}
