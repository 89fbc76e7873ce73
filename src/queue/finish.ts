import type { EventBody, RunStatus } from "../core/run.js";
import type { StepResult } from "../core/step.js";
import type { Usage } from "../core/turn.js";
import { addUsage } from "../core/usage.js";
import type { Sql } from "../db/sql.js";
import { encodeEvent } from "./event-log.js";
import { followUpUnread } from "./follow-up.js";
import { EMPTY_RESULT, type RunPlace, type RunResult } from "./records.js";

export interface LockedRun extends RunPlace {
  status: RunStatus;
  attempt: number;
  fence: number;
  eventCount: number;
  /** A worker has its lane. With the status PAUSED, that is a live pause. */
  leased: boolean;
  cancelRequested: boolean;
  interruptRequested: boolean;
  touchedOutside: boolean;
  parentRunId: string | null;
  hasChildren: boolean;
  hasSteers: boolean;
}

// Lock ancestors first. Of each, lock the session, then the lane, then the run: cancel, claim and commit would otherwise deadlock.
const LOCK = `
WITH session AS (SELECT id FROM sessions WHERE id = $1 FOR NO KEY UPDATE),
lane AS (SELECT l.id, l.fence, l.owner FROM lanes l, session WHERE l.id = $2 FOR NO KEY UPDATE OF l)
SELECT r.status, r.attempt, lane.fence, r.event_count AS "eventCount", lane.owner IS NOT NULL AS leased,
  r.cancel_requested AS "cancelRequested", r.interrupt_requested AS "interruptRequested", r.touched_outside AS "touchedOutside",
  r.parent_run_id AS "parentRunId", r.has_children AS "hasChildren", r.steer_count > 0 AS "hasSteers"
FROM runs r, lane WHERE r.id = $3 FOR NO KEY UPDATE OF r`;

/** Takes the locks that every change of a run's status needs. Undefined if the session has been deleted. */
export async function lockRun(tx: Sql, { sessionId, laneId, runId }: RunPlace): Promise<LockedRun | undefined> {
  const [run] = await tx.query<Omit<LockedRun, keyof RunPlace>>(LOCK, [sessionId, laneId, runId]);
  return run && { ...run, sessionId, laneId, runId };
}

export const APPEND_EVENT =
  "event AS (INSERT INTO events (run_id, index, body) SELECT id, event_count - 1, $3 FROM run)";

const FINISH_RUN = `
UPDATE runs SET status = $4, result = $2, finished_at = clock_timestamp(), event_count = event_count + 1 WHERE id = $1`;

const AFTER_FINISH = `${APPEND_EVENT},
next AS (SELECT id, served_by FROM runs WHERE lane_id = $5 AND status = 'PENDING' AND id <> $1 ORDER BY seq LIMIT 1),
behind AS (UPDATE lanes SET waiting = waiting - $6 WHERE id = $5 AND head_run_id <> (SELECT id FROM run)),
head AS (
  UPDATE lanes SET waiting = waiting - $6, head_run_id = (SELECT id FROM next), ready_at = (SELECT clock_timestamp() FROM next),
    preferred_until = CASE WHEN $7::float > 0 THEN now() + make_interval(secs => $7) ELSE preferred_until END,
    preferred_owner = CASE WHEN $7::float > 0 THEN owner ELSE preferred_owner END,
    component = coalesce((SELECT served_by FROM next), component), owner = NULL, wanted_at = NULL, waiting_for = NULL, fence = fence + 1
  WHERE id = $5 AND head_run_id = (SELECT id FROM run)
  RETURNING head_run_id
)
SELECT pg_notify(current_schema(), 'finished ' || $1),
  (SELECT pg_notify(current_schema(), 'ready') FROM head WHERE head_run_id IS NOT NULL) FROM run`;

const FINISH = `WITH run AS (${FINISH_RUN} RETURNING id, event_count), ${AFTER_FINISH}`;

// The next run is read as things were when the statement began, before it had its locks. Whatever changes a lane's
// waiting runs also writes the lane's row, so that reading holds only if the row is still the same version.
const FINISH_ALONE = `
WITH session AS (SELECT id FROM sessions WHERE id = $8 FOR NO KEY UPDATE),
lane AS (
  SELECT FROM lanes l, session
  WHERE l.id = $5 AND l.fence = $9 AND l.xmin = (SELECT xmin FROM lanes WHERE id = $5) FOR NO KEY UPDATE OF l
), run AS (
  ${FINISH_RUN} AND EXISTS (SELECT FROM lane) AND status = 'RUNNING' AND NOT cancel_requested AND NOT has_children
    AND steer_count = 0
  RETURNING id, event_count
), ${AFTER_FINISH}`;

/** What only a completed run's last event has, and the head start that its replica gets. */
export interface Finishing {
  metadata?: Record<string, unknown> | undefined;
  steps?: StepResult[] | undefined;
  warmSeconds?: number | undefined;
}

function ending(result: RunResult, { metadata: given, steps }: Finishing): [RunStatus, EventBody] {
  const { content, output, usage, error, cancellationStage: stage, stopReason } = result;
  if (stage) return ["CANCELLED", { type: "RunCancelled", stage, content, usage }];
  if (error) return ["ERROR", { type: "RunError", error, usage }];
  const { changedFiles, changedFileCount, outputs, push, sync, exec } = result;
  const metadata = { ...given, ...result.metadata };
  return [
    "COMPLETED",
    {
      type: "RunCompleted",
      content,
      output,
      usage,
      metadata,
      steps,
      changedFiles,
      changedFileCount,
      outputs,
      stopReason,
      push,
      sync,
      exec,
    },
  ];
}

function finishValues(run: RunPlace & { status: RunStatus }, result: RunResult, how: Finishing): unknown[] {
  const [status, event] = ending(result, how);
  const stored = JSON.stringify({ ...result, pendingApprovals: undefined, delegated: undefined, setback: undefined });
  const waited = Number(run.status === "PENDING");
  return [run.runId, stored, encodeEvent(event), status, run.laneId, waited, how.warmSeconds ?? 0];
}

export async function resultSoFar(tx: Sql, { runId }: RunPlace): Promise<RunResult> {
  const [row] = await tx.query<{ result: RunResult | null }>("SELECT result FROM runs WHERE id = $1", [runId]);
  return row?.result ?? EMPTY_RESULT;
}

export const PLACE = `id AS "runId", session_id AS "sessionId", lane_id AS "laneId"`;

export async function lockRunById(tx: Sql, runId: string): Promise<LockedRun | undefined> {
  const [place] = await tx.query<RunPlace>(`SELECT ${PLACE} FROM runs WHERE id = $1`, [runId]);
  return place && lockRun(tx, place);
}

/** Cancels the children that are still open, and adds what all of them have used. */
async function withChildren(tx: Sql, { runId }: RunPlace, result: RunResult): Promise<RunResult> {
  const text = `SELECT ${PLACE} FROM runs WHERE parent_run_id = $1 AND finished_at IS NULL ORDER BY created_at DESC`;
  for (const place of await tx.query<RunPlace>(text, [runId])) {
    const child = await lockRun(tx, place);
    const stage = child?.status === "RUNNING" ? "EXECUTING" : child?.status;
    if (child && (stage === "PENDING" || stage === "EXECUTING" || stage === "PAUSED"))
      await end(tx, child, { cancellationStage: stage });
  }
  const used = "SELECT json_field(result, 'usage') AS usage FROM runs WHERE parent_run_id = $1 AND result IS NOT NULL";
  const usage = (await tx.query<{ usage: Usage }>(used, [runId]))
    .map((child) => child.usage)
    .reduce(addUsage, result.usage);
  return { ...result, usage };
}

/** Gives a run its final state and its one terminal event, and lets the next run in its lane go. No child outlives it, and no steer is lost with it. */
export async function finish(tx: Sql, run: LockedRun, own: RunResult, how: Finishing = {}): Promise<void> {
  const result = run.hasChildren ? await withChildren(tx, run, own) : own;
  const followedBy = run.hasSteers ? await followUpUnread(tx, run.runId, result) : undefined;
  await tx.query(FINISH, finishValues(run, { ...result, followedBy }, how));
  if (run.parentRunId && run.status === "PAUSED") await tx.query("SELECT pg_notify(current_schema(), 'unpaused')");
}

/**
 * The same in one statement, where a transaction takes four, for a running run that commits nothing else. Resolves
 * false, having changed nothing, unless the case is plain: the fence holds, with no cancel, child, steer or race.
 */
export async function finishAlone(
  sql: Sql,
  claim: RunPlace & { fence: number },
  result: RunResult,
  how: Finishing,
): Promise<boolean> {
  const values = [...finishValues({ ...claim, status: "RUNNING" }, result, how), claim.sessionId, claim.fence];
  return (await sql.query(FINISH_ALONE, values)).length > 0;
}

/** Ends a run over the head of any worker that has it. It keeps what earlier attempts had used. */
export async function end(tx: Sql, run: LockedRun, why: Pick<RunResult, "error" | "cancellationStage">): Promise<void> {
  await finish(tx, run, { ...(await resultSoFar(tx, run)), ...why });
  if (run.status !== "PENDING" && run.leased)
    await tx.query("SELECT pg_notify(current_schema(), $1)", [`cancel ${run.runId}`]);
}
