import type { Sql } from "../db/sql.js";
import type { EventBody, RunStatus } from "../protocol/run.js";
import { encodeEvent } from "./event-log.js";
import type { RunPlace, RunResult } from "./records.js";

export interface LockedRun {
  status: RunStatus;
  attempt: number;
  fence: number;
  cancelRequested: boolean;
  touchedOutside: boolean;
}

// Lock the session first, then the lane, then the run: cancel, claim and commit would otherwise deadlock.
const LOCK = `
WITH session AS (SELECT id FROM sessions WHERE id = $1 FOR NO KEY UPDATE),
lane AS (SELECT l.id, l.fence FROM lanes l, session WHERE l.id = $2 FOR NO KEY UPDATE OF l)
SELECT r.status, r.attempt, lane.fence, r.cancel_requested AS "cancelRequested", r.touched_outside AS "touchedOutside"
FROM runs r, lane WHERE r.id = $3 FOR NO KEY UPDATE OF r`;

/** Takes the locks that {@link finish} and {@link requeue} need. Undefined if the session has been deleted. */
export async function lockRun(tx: Sql, { sessionId, laneId, runId }: RunPlace): Promise<LockedRun | undefined> {
  return (await tx.query<LockedRun>(LOCK, [sessionId, laneId, runId]))[0];
}

const APPEND_EVENT = "event AS (INSERT INTO events (run_id, index, body) SELECT id, event_count - 1, $3 FROM run)";

const FINISH = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, finished_at = clock_timestamp(), event_count = event_count + 1
  WHERE id = $1 RETURNING id, lane_id, event_count
), ${APPEND_EVENT},
next AS (
  SELECT id FROM runs WHERE lane_id = (SELECT lane_id FROM run) AND status = 'PENDING' AND id <> $1 ORDER BY seq LIMIT 1
), lane AS (
  UPDATE lanes l SET head_run_id = (SELECT id FROM next), ready_at = (SELECT now() FROM next),
    owner = NULL, wanted_at = NULL, fence = fence + 1
  FROM run WHERE l.id = run.lane_id AND l.head_run_id = run.id
  RETURNING l.head_run_id
)
SELECT pg_notify(current_schema(), 'finished ' || $1),
  (SELECT pg_notify(current_schema(), 'ready') FROM lane WHERE head_run_id IS NOT NULL)`;

function ending(result: RunResult, given: Record<string, unknown> | undefined): [RunStatus, EventBody] {
  const { content, output, usage, error, cancellationStage: stage } = result;
  if (stage) return ["CANCELLED", { type: "RunCancelled", stage, content, usage }];
  if (error) return ["ERROR", { type: "RunError", error, usage }];
  return ["COMPLETED", { type: "RunCompleted", content, output, usage, metadata: { ...given, ...result.metadata } }];
}

/** Gives a locked run its final state and its one terminal event, and lets the next run in its lane go. */
export async function finish(
  tx: Sql,
  runId: string,
  result: RunResult,
  givenMetadata?: Record<string, unknown>,
): Promise<void> {
  const [status, event] = ending(result, givenMetadata);
  await tx.query(FINISH, [runId, JSON.stringify(result), encodeEvent(event), status]);
}

const REQUEUE = `
WITH run AS (
  UPDATE runs SET status = 'PENDING', result = $2, lost_attempts = lost_attempts + $4, event_count = event_count + 1
  WHERE id = $1 RETURNING id, lane_id, event_count
), ${APPEND_EVENT},
lane AS (
  UPDATE lanes l SET ready_at = now() + make_interval(secs => $5), owner = NULL, fence = fence + 1
  FROM run WHERE l.id = run.lane_id
)
SELECT pg_notify(current_schema(), 'events ' || $1), pg_notify(current_schema(), 'ready')`;

/** Gives up a locked run's attempt. The run stays at the head of its lane. */
export async function requeue(
  tx: Sql,
  runId: string,
  retry: { carried: RunResult; event: EventBody; lost: boolean; delaySeconds: number },
): Promise<void> {
  const { carried, event, lost, delaySeconds } = retry;
  await tx.query(REQUEUE, [runId, JSON.stringify(carried), encodeEvent(event), Number(lost), delaySeconds]);
}
