import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Failure } from "../protocol/errors.js";
import { isFinal } from "../protocol/run.js";
import { finish, lockRun } from "./finish.js";
import { EMPTY_RESULT, type RunPlace, type RunResult } from "./records.js";

/** The usage of earlier attempts, for a run that ends without another. */
async function carriedResult(tx: Sql, runId: string): Promise<RunResult> {
  const [row] = await tx.query<{ result: RunResult | null }>("SELECT result FROM runs WHERE id = $1", [runId]);
  return row?.result ?? EMPTY_RESULT;
}

/**
 * Settles a waiting run at once. A running one is only flagged: its worker has a turn to stop first, and knows what
 * the turn has used. The commit reads the flag under the same lock, so a run is either cancelled or completed.
 */
export async function requestCancel(db: Database, runId: string): Promise<void> {
  const [place] = await db.query<RunPlace>(
    `SELECT id AS "runId", session_id AS "sessionId", lane_id AS "laneId" FROM runs WHERE id = $1`,
    [runId],
  );
  if (!place) return;
  await db.transaction(async (tx) => {
    const run = await lockRun(tx, place);
    if (!run || isFinal(run.status)) return;
    if (run.status !== "RUNNING") {
      return finish(tx, runId, { ...(await carriedResult(tx, runId)), cancellationStage: "PENDING" });
    }
    await tx.query(
      `UPDATE runs SET cancel_requested = true WHERE id = $1 RETURNING pg_notify(current_schema(), 'cancel ' || id)`,
      [runId],
    );
  });
}

/** Ends the runs that have been free to claim for this long with no worker showing any interest. */
export async function failUnclaimed(db: Database, seconds: number): Promise<void> {
  const overdue = await db.query<RunPlace & { fence: number; component: string }>(
    `SELECT head_run_id AS "runId", session_id AS "sessionId", id AS "laneId", fence, component FROM lanes
     WHERE ready_at < now() - make_interval(secs => $1) AND greatest(ready_at, wanted_at) < now() - make_interval(secs => $1)
     LIMIT 100`,
    [seconds],
  );
  for (const lane of overdue) {
    const error: Failure = {
      code: "run_unclaimed",
      message: `No process that runs ${lane.component} took this run within ${seconds} s. Start one, and submit it again.`,
    };
    await db.transaction(async (tx) => {
      const run = await lockRun(tx, lane);
      if (run?.fence !== lane.fence) return;
      const reason = run.cancelRequested ? ({ cancellationStage: "EXECUTING" } as const) : { error };
      await finish(tx, lane.runId, { ...(await carriedResult(tx, lane.runId)), ...reason });
    });
  }
}
