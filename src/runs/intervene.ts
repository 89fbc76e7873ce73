import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { type Failure, TurnholdError } from "../protocol/errors.js";
import type { Approval, ToolCall } from "../protocol/run.js";
import { finish, hold, holdLive, type LockedRun, lockRun } from "./finish.js";
import { type Answer, EMPTY_RESULT, type RunPlace, type RunResult, runNotFound } from "./records.js";

/** What is done to a run by someone other than its worker. */

async function withRun<Result>(
  db: Database,
  runId: string,
  work: (tx: Sql, run: LockedRun | undefined) => Promise<Result>,
): Promise<Result> {
  const [place] = await db.query<RunPlace>(
    `SELECT id AS "runId", session_id AS "sessionId", lane_id AS "laneId" FROM runs WHERE id = $1`,
    [runId],
  );
  return db.transaction(async (tx) => work(tx, place && (await lockRun(tx, place))));
}

async function resultSoFar(tx: Sql, { runId }: RunPlace): Promise<RunResult> {
  const [row] = await tx.query<{ result: RunResult | null }>("SELECT result FROM runs WHERE id = $1", [runId]);
  return row?.result ?? EMPTY_RESULT;
}

/** Ends a run that no worker is executing. It keeps what earlier attempts had used. */
async function end(tx: Sql, run: LockedRun, why: Pick<RunResult, "error" | "cancellationStage">): Promise<void> {
  await finish(tx, run, { ...(await resultSoFar(tx, run)), ...why });
  if (run.status === "PAUSED" && run.leased)
    await tx.query("SELECT pg_notify(current_schema(), $1)", [`cancel ${run.runId}`]);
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

/** Pairs each waiting call with its one answer. A call that is left out is never taken as approved. */
function answersTo(pending: ToolCall[], approvals: Approval[]): Answer[] {
  const ids = pending.map(({ id }) => id);
  const answers = pending.flatMap((call) => {
    const given = approvals.filter(({ callId }) => callId === call.id);
    return given.length === 1 ? given.map((approval) => ({ ...approval, call })) : [];
  });
  if (answers.length === pending.length && approvals.length === pending.length) return answers;
  throw new TurnholdError(
    "invalid_request",
    `Give one answer to each call that waits, and to no other: ${ids.join(", ")}.`,
  );
}

/** Lets a paused run go on, in the place that it has held. Resolves with the index of its `RunContinued` event. */
export function continueRun(db: Database, runId: string, approvals: Approval[]): Promise<number> {
  return withRun(db, runId, async (tx, run) => {
    if (!run) throw runNotFound(runId);
    if (run.status !== "PAUSED") throw new TurnholdError("run_busy", `Run ${runId} is ${run.status}, not paused.`);
    const { pendingApprovals = [], ...result } = await resultSoFar(tx, run);
    const change = {
      answers: answersTo(pendingApprovals, approvals),
      carried: { ...result, approvals: [...(result.approvals ?? []), ...approvals] },
      event: { type: "RunContinued", approvals } as const,
    };
    await (run.leased ? holdLive(tx, run, change) : hold(tx, run, { reason: "continued", ...change }));
    return run.eventCount;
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
