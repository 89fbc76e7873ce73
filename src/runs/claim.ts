import type { Sql } from "../db/sql.js";
import type { RunPlace, RunRequest, RunResult } from "./records.js";

/** What a worker is prepared to run. */
export interface Interest {
  /** Runs that a caller in this process is waiting on. */
  runIds: string[];
  /** Their sessions. A run ahead of them is taken only once its own process has evidently gone. */
  sessionIds: string[];
}

/** The lease on a lane, and the run at its head. */
export interface Claim extends RunPlace {
  fence: number;
  /** The lease had lapsed in mid-attempt. That attempt has to be settled; a new one is an ordinary claim. */
  takeover: boolean;
  componentId: string;
  userId: string | null;
  request: RunRequest;
  result: RunResult | null;
  attempt: number;
  lostAttempts: number;
  eventCount: number;
}

const WANTED = `ready_at <= now() AND (
  head_run_id = ANY($1::uuid[])
  OR session_id = ANY($2::text[]) AND (owner IS NOT NULL OR ready_at <= now() - make_interval(secs => $3)))`;

// The lane is leased only if its run was updated. A head submitted since this statement began is not visible to it.
const CLAIM = `
WITH due AS (
  SELECT id, head_run_id, owner IS NOT NULL AS takeover FROM lanes WHERE ${WANTED}
  ORDER BY ready_at LIMIT $4 FOR NO KEY UPDATE SKIP LOCKED
), run AS (
  UPDATE runs r SET status = 'RUNNING', started_at = coalesce(r.started_at, now()),
    attempt = r.attempt + (NOT due.takeover)::int, touched_outside = r.touched_outside AND due.takeover
  FROM due WHERE r.id = due.head_run_id
  RETURNING r.*, due.takeover
)
UPDATE lanes l SET fence = l.fence + 1, owner = $5, ready_at = now() + make_interval(secs => $3)
FROM run, sessions s WHERE l.id = run.lane_id AND s.id = run.session_id
RETURNING run.id AS "runId", s.id AS "sessionId", l.id AS "laneId", l.fence, run.takeover,
  s.component_id AS "componentId", s.user_id AS "userId", run.request, run.result, run.attempt,
  run.lost_attempts AS "lostAttempts", run.event_count AS "eventCount"`;

export function claim(
  sql: Sql,
  interest: Interest,
  lease: { owner: string; seconds: number },
  limit: number,
): Promise<Claim[]> {
  return sql.query<Claim>(CLAIM, [interest.runIds, interest.sessionIds, lease.seconds, limit, lease.owner]);
}

/** Says that these runs are only waiting for a slot, so that they are not failed as unclaimed. */
export async function markWanted(sql: Sql, interest: Interest, leaseSeconds: number): Promise<void> {
  await sql.query(
    `UPDATE lanes SET wanted_at = now() WHERE id IN (SELECT id FROM lanes WHERE ${WANTED} FOR NO KEY UPDATE SKIP LOCKED)`,
    [interest.runIds, interest.sessionIds, leaseSeconds],
  );
}
