import type { Sql } from "../db/sql.js";
import { systemCodeOf, TurnholdError } from "../protocol/errors.js";
import type { ComponentKey, RunRequest } from "./records.js";

export interface Submission {
  runId: string;
  sessionId: string;
  userId?: string;
  component: ComponentKey;
  request: RunRequest;
}

const UNIQUE_VIOLATION = "23505";

// One statement, so that no lock is held across a round trip. The session's row lock hands out the sequence number.
const SUBMIT = `
WITH session AS (
  INSERT INTO sessions AS s (id, component_type, component_id, user_id, last_seq) VALUES ($2, $3, $4, $5, 1)
  ON CONFLICT (id) DO UPDATE SET last_seq = s.last_seq + 1, updated_at = now()
    WHERE s.component_type = $3 AND s.component_id = $4 AND s.user_id IS NOT DISTINCT FROM $5
  RETURNING id, last_seq
), lane AS (
  INSERT INTO lanes AS l (session_id, component, head_run_id, ready_at)
  SELECT id, $3 || '/' || $4, $1, now() FROM session
  ON CONFLICT (session_id) DO UPDATE
    SET head_run_id = coalesce(l.head_run_id, $1),
        ready_at = CASE WHEN l.head_run_id IS NULL THEN now() ELSE l.ready_at END
  RETURNING id, head_run_id
), run AS (
  INSERT INTO runs (id, session_id, lane_id, seq, request)
  SELECT $1, session.id, lane.id, session.last_seq, $6 FROM session, lane
)
SELECT CASE WHEN head_run_id = $1 THEN pg_notify(current_schema(), 'ready') END FROM lane`;

/** Stores a run at the back of its session's lane, creating the session if need be. Safe to repeat. */
export async function submit(sql: Sql, { runId, sessionId, userId, component, request }: Submission): Promise<void> {
  try {
    const rows = await sql.query(SUBMIT, [
      runId,
      sessionId,
      component.type,
      component.id,
      userId,
      JSON.stringify(request),
    ]);
    if (rows.length > 0) return;
  } catch (error) {
    // The run id is ours alone, so a clash means that an earlier try, whose answer was lost, did commit.
    if (systemCodeOf(error) === UNIQUE_VIOLATION) return;
    throw error;
  }
  throw new TurnholdError(
    "session_not_found",
    `Session "${sessionId}" belongs to another agent or user. Use the ones that began it, or another session id.`,
  );
}
