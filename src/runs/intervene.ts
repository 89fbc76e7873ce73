import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { type Failure, TurnholdError } from "../protocol/errors.js";
import { finish, hold, type LockedRun, lockRun } from "./finish.js";
import { EMPTY_RESULT, type RunPlace, type RunResult, runNotFound } from "./records.js";

/** What is done to a run by someone other than its worker. */

async function withRun(
  db: Database,
  runId: string,
  work: (tx: Sql, run: LockedRun | undefined) => Promise<void>,
): Promise<void> {
  const [place] = await db.query<RunPlace>(
    `SELECT id AS "runId", session_id AS "sessionId", lane_id AS "laneId" FROM runs WHERE id = $1`,
    [runId],
  );
  await db.transaction(async (tx) => work(tx, place && (await lockRun(tx, place))));
}

/** Ends a run that has no worker. It keeps what earlier attempts had used. */
async function end(tx: Sql, run: LockedRun, why: Pick<RunResult, "error" | "cancellationStage">): Promise<void> {
  const [row] = await tx.query<{ result: RunResult | null }>("SELECT result FROM runs WHERE id = $1", [run.runId]);
  await finish(tx, run, { ...(row?.result ?? EMPTY_RESULT), ...why });
}

/**
 * Settles a waiting or paused run at once. A running one is only flagged: its worker has a turn to stop first, and
 * knows what the turn has used. The commit reads the flag under the same lock, so a run is cancelled or completed.
 */
export function requestCancel(db: Database, runId: string): Promise<void> {
  return withRun(db, runId, async (tx, run) => {
    if (run?.status === "PENDING" || run?.status === "PAUSED") return end(tx, run, { cancellationStage: run.status });
    if (run?.status !== "RUNNING") return;
    await tx.query(
      `UPDATE runs SET cancel_requested = true WHERE id = $1 RETURNING pg_notify(current_schema(), 'cancel ' || id)`,
      [runId],
    );
  });
}

/** Lets a paused run be claimed again, in the place that it has held. */
export function continueRun(db: Database, runId: string): Promise<void> {
  return withRun(db, runId, async (tx, run) => {
    if (!run) throw runNotFound(runId);
    if (run.status !== "PAUSED") throw new TurnholdError("run_busy", `Run ${runId} is ${run.status}, not paused.`);
    await hold(tx, run, { reason: "continued", event: { type: "RunContinued" } });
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
      if (run?.fence === lane.fence)
        await end(tx, run, run.cancelRequested ? { cancellationStage: "EXECUTING" } : { error });
    });
  }
}
