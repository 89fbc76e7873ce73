import type { Database } from "../db/database.js";
import { TurnholdError } from "../protocol/errors.js";
import { leaseLost } from "./lease.js";
import { Doorbell } from "./notices.js";
import type { Answer } from "./records.js";
import { despiteOutage } from "./retry.js";

/** Covers a notice that was missed. */
const BACKSTOP_MS = 3_000;

export function approvalLost(): TurnholdError {
  return new TurnholdError(
    "approval_lost",
    "The run was waiting for an approval in a live harness, and its process or computer is gone. The call was not made. Submit the turn again.",
  );
}

/** Waits until any replica has stored the answers to a live pause. */
export async function awaitAnswers(
  db: Database,
  runId: string,
  seconds: number,
  signal: AbortSignal,
): Promise<{ answers: Answer[]; eventCount: number }> {
  const bell = new Doorbell();
  const unsubscribe = db.subscribe((notice) => {
    if (notice === undefined || notice === `continued ${runId}`) bell.ring();
  });
  signal.addEventListener("abort", bell.ring);
  const read = (): Promise<{ answers: Answer[] | null; eventCount: number }[]> =>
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
      await bell.wait(Math.min(left, BACKSTOP_MS));
    }
  } finally {
    signal.removeEventListener("abort", bell.ring);
    unsubscribe();
  }
}
