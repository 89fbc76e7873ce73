import { randomUUID } from "node:crypto";
import { TurnholdError } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";
import { encodeEvent } from "./event-log.js";
import { EDIT, type RunRequest } from "./records.js";

/**
 * An edit is a run that only the owner of the computer can carry out, and that a waiting run has to let pass. So it is
 * stored with its lease, in a lane of its own, and is deleted unless it commits.
 */

const REQUEST: RunRequest = { input: "Changes by a service or a terminal", operation: { kind: "edit" } };

// After the session's lock, in a statement of its own, so that it sees which numbers are free.
const BEGIN = `
WITH gap AS (
  SELECT r.seq - 1 AS seq FROM lanes l JOIN runs r ON r.id = l.head_run_id
  WHERE l.session_id = $2 AND l.shared AND r.seq > 1 AND NOT EXISTS (SELECT FROM runs WHERE session_id = $2 AND seq = r.seq - 1)
), session AS (
  UPDATE sessions SET last_seq = last_seq + 1 - (SELECT count(*) FROM gap) WHERE id = $2 RETURNING *
), lane AS (
  INSERT INTO lanes (session_id, component, waiting, head_run_id, ready_at, owner, fence)
  SELECT id, '${EDIT}', 0, $1, now() + make_interval(secs => $4), $3, 1 FROM session RETURNING id
), run AS (
  INSERT INTO runs (id, session_id, lane_id, seq, served_by, request, keeps_events, status, attempt, event_count, started_at, claimed_at)
  SELECT $1, $2, lane.id, coalesce((SELECT seq FROM gap), last_seq), '${EDIT}', $5, false, 'RUNNING', 1, 1, now(), now()
  FROM session, lane RETURNING id
), started AS (INSERT INTO events (run_id, index, body) SELECT id, 0, $6 FROM run)
SELECT lane.id AS "laneId", component_type AS "componentType", component_id AS "componentId", user_id AS "userId",
  checkpoint_id AS "checkpointId", workspace FROM session, lane`;

const LOCK_SESSION = "SELECT FROM sessions WHERE id = $1 FOR NO KEY UPDATE";

type Stored = Pick<Claim, "laneId" | "componentType" | "componentId" | "userId" | "checkpointId" | "workspace">;

export async function beginEdit(db: Database, sessionId: string, { leaseSeconds }: QueueSettings): Promise<Claim> {
  const [runId, started] = [randomUUID(), encodeEvent({ type: "RunStarted" })];
  const [stored] = await db.transaction(async (tx) => {
    await tx.query(LOCK_SESSION, [sessionId]);
    return tx.query<Stored>(BEGIN, [runId, sessionId, db.replicaId, leaseSeconds, JSON.stringify(REQUEST), started]);
  });
  if (!stored) throw new TurnholdError("session_not_found", `Session "${sessionId}" has been deleted.`);
  return {
    ...{ ...stored, runId, sessionId, fence: 1, takeover: false, component: EDIT, nativeId: null, request: REQUEST },
    ...{ result: null, saved: null, answers: null, interruptRequested: false, steerCount: 0, workedMs: 0, started },
    ...{ attempt: 1, lostAttempts: 0, failedAttempts: 0, eventCount: 1, queuedMs: 0, hasEdits: false },
  };
}

const DELETE = `
WITH run AS (DELETE FROM runs WHERE id = $2 AND status <> 'COMPLETED' RETURNING lane_id, seq),
lane AS (DELETE FROM lanes WHERE id = (SELECT lane_id FROM run)),
session AS (UPDATE sessions SET last_seq = last_seq - 1 WHERE id = $1 AND last_seq = (SELECT seq FROM run))
SELECT pg_notify(current_schema(), 'finished ' || $2) FROM run`;

/** Leaves no trace of an edit, unless it has committed. */
export async function deleteEdit(tx: Sql, { sessionId, runId }: Pick<Claim, "sessionId" | "runId">): Promise<void> {
  await tx.query(LOCK_SESSION, [sessionId]);
  await tx.query(DELETE, [sessionId, runId]);
}

/** Those whose owner died while it was committing them. */
export async function deleteAbandonedEdits(db: Database): Promise<void> {
  const abandoned = await db.query<Pick<Claim, "sessionId" | "runId">>(
    `SELECT session_id AS "sessionId", head_run_id AS "runId" FROM lanes WHERE component = '${EDIT}' AND ready_at < now() LIMIT 100`,
  );
  for (const edit of abandoned) await db.transaction((tx) => deleteEdit(tx, edit));
}
