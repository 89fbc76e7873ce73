import type { Sql } from "../db/sql.js";
import type { EventBody, RunStatus } from "../protocol/run.js";
import type { StepResult } from "../protocol/step.js";
import { addUsage } from "../protocol/usage.js";
import { encodeEvent } from "./event-log.js";
import { type Answer, EMPTY_RESULT, type RunPlace, type RunResult } from "./records.js";

export interface LockedRun extends RunPlace {
  status: RunStatus;
  attempt: number;
  fence: number;
  eventCount: number;
  /** A worker has its lane. With the status PAUSED, that is a live pause. */
  leased: boolean;
  cancelRequested: boolean;
  touchedOutside: boolean;
  parentRunId: string | null;
  hasChildren: boolean;
}

// Lock ancestors first. Of each, lock the session, then the lane, then the run: cancel, claim and commit would otherwise deadlock.
const LOCK = `
WITH session AS (SELECT id FROM sessions WHERE id = $1 FOR NO KEY UPDATE),
lane AS (SELECT l.id, l.fence, l.owner FROM lanes l, session WHERE l.id = $2 FOR NO KEY UPDATE OF l)
SELECT r.status, r.attempt, lane.fence, r.event_count AS "eventCount", lane.owner IS NOT NULL AS leased,
  r.cancel_requested AS "cancelRequested", r.touched_outside AS "touchedOutside",
  r.parent_run_id AS "parentRunId", r.has_children AS "hasChildren"
FROM runs r, lane WHERE r.id = $3 FOR NO KEY UPDATE OF r`;

/** Takes the locks that every change of a run's status needs. Undefined if the session has been deleted. */
export async function lockRun(tx: Sql, { sessionId, laneId, runId }: RunPlace): Promise<LockedRun | undefined> {
  const [run] = await tx.query<Omit<LockedRun, keyof RunPlace>>(LOCK, [sessionId, laneId, runId]);
  return run && { ...run, sessionId, laneId, runId };
}

const APPEND_EVENT = "event AS (INSERT INTO events (run_id, index, body) SELECT id, event_count - 1, $3 FROM run)";

const FINISH = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, finished_at = clock_timestamp(), event_count = event_count + 1
  WHERE id = $1 RETURNING id, event_count
), ${APPEND_EVENT},
next AS (SELECT id, served_by FROM runs WHERE lane_id = $5 AND status = 'PENDING' AND id <> $1 ORDER BY seq LIMIT 1),
behind AS (UPDATE lanes SET waiting = waiting - $6 WHERE id = $5 AND head_run_id <> $1),
head AS (
  UPDATE lanes SET waiting = waiting - $6, head_run_id = (SELECT id FROM next), ready_at = (SELECT clock_timestamp() FROM next),
    preferred_until = CASE WHEN $7::float > 0 THEN now() + make_interval(secs => $7) ELSE preferred_until END,
    preferred_owner = CASE WHEN $7::float > 0 THEN owner ELSE preferred_owner END,
    component = coalesce((SELECT served_by FROM next), component), owner = NULL, wanted_at = NULL, fence = fence + 1
  WHERE id = $5 AND head_run_id = $1
  RETURNING head_run_id
)
SELECT pg_notify(current_schema(), 'finished ' || $1),
  (SELECT pg_notify(current_schema(), 'ready') FROM head WHERE head_run_id IS NOT NULL)`;

/** What only a completed run's last event has, and the head start that its replica gets. */
export interface Finishing {
  metadata?: Record<string, unknown> | undefined;
  steps?: StepResult[] | undefined;
  warmSeconds?: number;
}

function ending(result: RunResult, { metadata: given, steps }: Finishing): [RunStatus, EventBody] {
  const { content, output, usage, error, cancellationStage: stage, changedFiles, changedFileCount, outputs } = result;
  if (stage) return ["CANCELLED", { type: "RunCancelled", stage, content, usage }];
  if (error) return ["ERROR", { type: "RunError", error, usage }];
  const metadata = { ...given, ...result.metadata };
  return [
    "COMPLETED",
    { type: "RunCompleted", content, output, usage, metadata, steps, changedFiles, changedFileCount, outputs },
  ];
}

export async function resultSoFar(tx: Sql, { runId }: RunPlace): Promise<RunResult> {
  const [row] = await tx.query<{ result: RunResult | null }>("SELECT result FROM runs WHERE id = $1", [runId]);
  return row?.result ?? EMPTY_RESULT;
}

export const PLACE = `id AS "runId", session_id AS "sessionId", lane_id AS "laneId"`;

/** Cancels the children that are still open, and adds what all of them have used. */
async function withChildren(tx: Sql, { runId }: RunPlace, result: RunResult): Promise<RunResult> {
  let { usage } = result;
  const text = `SELECT ${PLACE}, finished_at IS NULL AS open FROM runs WHERE parent_run_id = $1 ORDER BY created_at DESC`;
  for (const place of await tx.query<RunPlace & { open: boolean }>(text, [runId])) {
    const child = place.open ? await lockRun(tx, place) : undefined;
    const stage = child?.status === "RUNNING" ? "EXECUTING" : child?.status;
    if (child && (stage === "PENDING" || stage === "EXECUTING" || stage === "PAUSED"))
      await end(tx, child, { cancellationStage: stage });
    usage = addUsage(usage, (await resultSoFar(tx, place)).usage);
  }
  return { ...result, usage };
}

/** Gives a run its final state and its one terminal event, and lets the next run in its lane go. No child outlives it. */
export async function finish(tx: Sql, run: LockedRun, own: RunResult, how: Finishing = {}): Promise<void> {
  const result = run.hasChildren ? await withChildren(tx, run, own) : own;
  const [status, event] = ending(result, how);
  await tx.query(FINISH, [
    run.runId,
    JSON.stringify({ ...result, pendingApprovals: undefined, delegated: undefined }),
    encodeEvent(event),
    status,
    run.laneId,
    Number(run.status === "PENDING"),
    how.warmSeconds ?? 0,
  ]);
  if (run.parentRunId && run.status === "PAUSED") await tx.query("SELECT pg_notify(current_schema(), 'unpaused')");
}

/** Ends a run over the head of any worker that has it. It keeps what earlier attempts had used. */
export async function end(tx: Sql, run: LockedRun, why: Pick<RunResult, "error" | "cancellationStage">): Promise<void> {
  await finish(tx, run, { ...(await resultSoFar(tx, run)), ...why });
  if (run.status !== "PENDING" && run.leased)
    await tx.query("SELECT pg_notify(current_schema(), $1)", [`cancel ${run.runId}`]);
}

const HOLD = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, saved = coalesce($8, saved), answers = coalesce($9, answers),
    paused_children = $10, event_count = event_count + 1, lost_attempts = lost_attempts + ($7::text = 'lost')::int,
    failed_attempts = failed_attempts + ($7::text = 'failed')::int
  WHERE id = $1 RETURNING id, event_count
), ${APPEND_EVENT},
lane AS (
  UPDATE lanes SET owner = NULL, fence = fence + 1, waiting = waiting + ($4 = 'PENDING')::int,
    ready_at = CASE WHEN $4 = 'PENDING' THEN now() + make_interval(secs => $6) END
  WHERE id = $5
)
SELECT pg_notify(current_schema(), 'finished ' || $1), CASE WHEN $4 = 'PENDING' THEN pg_notify(current_schema(), 'ready') END`;

/** Why a run keeps its place at the head of its lane, with no lease on it. */
export type Hold = { event: EventBody; carried: RunResult } & (
  | { reason: "lost" | "failed"; delaySeconds: number }
  | { reason: "paused"; saved: object }
  | { reason: "continued"; answers: Answer[] }
);

/** A paused run waits to be continued. The others are claimed again once their delay is over. */
export async function hold(tx: Sql, run: LockedRun, why: Hold): Promise<void> {
  const status: RunStatus = why.reason === "paused" ? "PAUSED" : "PENDING";
  const delaySeconds = "delaySeconds" in why ? why.delaySeconds : 0;
  const pausedChildren = why.carried.delegated?.map(({ childRunId }) => childRunId);
  await tx.query(HOLD, [
    ...[run.runId, JSON.stringify(why.carried), encodeEvent(why.event), status, run.laneId, delaySeconds, why.reason],
    "saved" in why ? JSON.stringify(why.saved) : undefined,
    "answers" in why ? JSON.stringify(why.answers) : undefined,
    pausedChildren,
  ]);
}

// The harness cannot be brought back to where it waits, so a run that has waited so is never started again unasked.
const LIVE = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, answers = $5, touched_outside = true, event_count = event_count + 1
  WHERE id = $1 RETURNING id, event_count
), ${APPEND_EVENT}
SELECT pg_notify(current_schema(), CASE WHEN $4 = 'PAUSED' THEN 'finished ' ELSE 'continued ' END || $1),
  pg_notify(current_schema(), 'events ' || $1)`;

/** Pauses a run whose worker keeps its lease or, with `answers`, lets it go on. */
export async function holdLive(
  tx: Sql,
  { runId }: RunPlace,
  { event, carried, answers }: { event: EventBody; carried: RunResult; answers?: Answer[] },
): Promise<void> {
  const status: RunStatus = answers ? "RUNNING" : "PAUSED";
  await tx.query(LIVE, [
    runId,
    JSON.stringify(carried),
    encodeEvent(event),
    status,
    answers && JSON.stringify(answers),
  ]);
}
