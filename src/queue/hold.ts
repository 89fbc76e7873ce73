import type { Failure } from "../core/errors.js";
import type { EventBody, RunStatus } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { encodeEvent } from "./event-log.js";
import { APPEND_EVENT, type LockedRun } from "./finish.js";
import type { AnsweredCall, RunPlace, RunResult } from "./records.js";
import type { NextAttempt } from "./retry.js";

const HOLD = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, saved = coalesce($8, saved), answers = coalesce($9, answers),
    paused_children = $10, event_count = event_count + ($3::json IS NOT NULL)::int,
    lost_attempts = lost_attempts + ($7::text = 'lost')::int, failed_attempts = failed_attempts + ($7::text = 'failed')::int,
    handovers = handovers + ($7::text = 'handover')::int,
    worked_ms = CASE WHEN $7::text IN ('failed', 'paused') THEN 0 ELSE worked_ms END
  WHERE id = $1 RETURNING id, event_count
), event AS (INSERT INTO events (run_id, index, body) SELECT id, event_count - 1, $3 FROM run WHERE $3 IS NOT NULL),
lane AS (
  UPDATE lanes SET owner = NULL, fence = fence + 1, waiting = waiting + ($4 = 'PENDING')::int,
    ready_at = CASE WHEN $4 = 'PENDING' THEN now() + make_interval(secs => $6) END
  WHERE id = $5
)
SELECT pg_notify(current_schema(), 'finished ' || $1), CASE WHEN $4 = 'PENDING' THEN pg_notify(current_schema(), 'ready') END`;

/** Why a run keeps its place at the head of its lane, with no lease on it. */
export type HoldReason = { event: EventBody | undefined; carried: RunResult } & (
  | { reason: NextAttempt["reason"]; delaySeconds: number }
  | { reason: "paused"; saved: object }
  | { reason: "continued"; answers: AnsweredCall[] }
);

/** A paused run waits to be continued. The others are claimed again once their delay is over. */
export async function hold(tx: Sql, run: LockedRun, why: HoldReason): Promise<void> {
  const status: RunStatus = why.reason === "paused" ? "PAUSED" : "PENDING";
  const delaySeconds = "delaySeconds" in why ? why.delaySeconds : 0;
  const pausedChildren = why.carried.delegated?.map(({ childRunId }) => childRunId);
  await tx.query(HOLD, [
    ...[
      run.runId,
      JSON.stringify(why.carried),
      why.event && encodeEvent(why.event),
      status,
      run.laneId,
      delaySeconds,
      why.reason,
    ],
    "saved" in why ? JSON.stringify(why.saved) : undefined,
    "answers" in why ? JSON.stringify(why.answers) : undefined,
    pausedChildren,
  ]);
}

const PUT_BACK = `
WITH run AS (UPDATE runs SET status = 'PENDING', attempt = attempt - 1 WHERE id = $1)
UPDATE lanes SET owner = NULL, fence = fence + 1, waiting = waiting + 1, waiting_for = $3,
  ready_at = now() + make_interval(secs => $4) WHERE id = $2
RETURNING pg_notify(current_schema(), 'ready')`;

/** Undoes the claim of an attempt that has done nothing. The run is as it was, but for its `RunStarted`. */
export async function putBack(
  tx: Sql,
  { runId, laneId }: RunPlace,
  waitingFor?: Failure,
  delaySeconds = 0,
): Promise<void> {
  await tx.query(PUT_BACK, [runId, laneId, JSON.stringify(waitingFor), delaySeconds]);
}

const LIVE = `
WITH run AS (
  UPDATE runs SET status = $4, result = $2, answers = $5, event_count = event_count + 1
  WHERE id = $1 RETURNING id, event_count
), ${APPEND_EVENT}
SELECT pg_notify(current_schema(), CASE WHEN $4 = 'PAUSED' THEN 'finished ' ELSE 'continued ' END || $1),
  pg_notify(current_schema(), 'events ' || $1)`;

/** Pauses a run whose worker keeps its lease or, with `answers`, lets it go on. */
export async function holdLive(
  tx: Sql,
  { runId }: RunPlace,
  { event, carried, answers }: { event: EventBody; carried: RunResult; answers?: AnsweredCall[] },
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

/** Leaves a live pause whose harness is gone as a paused run like any other, which goes on from its savepoint. */
export async function dropLivePause(tx: Sql, { laneId }: RunPlace): Promise<void> {
  await tx.query("UPDATE lanes SET owner = NULL, fence = fence + 1, ready_at = NULL WHERE id = $1", [laneId]);
}
