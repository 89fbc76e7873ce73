import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Move } from "./timeline.js";

/** An `onCommitted` call that this replica has leased. */
export interface CommitCall extends Move {
  id: string;
  sessionId: string;
  runId: string;
  kind: "setup" | "turn" | "upload" | "push" | "sync" | "edit" | "exec" | "rewind";
  /** From 1. It is also the fence of the lease. */
  attempt: number;
}

// Only the oldest call of a session can be taken, which is what keeps them in order.
const CLAIM = `
WITH due AS (
  SELECT commit_id FROM commit_calls call JOIN sessions s ON s.id = call.session_id
  WHERE s.component_type = 'agent' AND s.component_id = $1 AND commit_id <> ALL ($2::uuid[])
    AND NOT EXISTS (SELECT FROM commit_calls older WHERE older.session_id = call.session_id AND older.seq < call.seq)
    AND (due_at <= now() OR owner IS NOT NULL AND replica_is_absent(owner))
  ORDER BY due_at LIMIT $3 FOR UPDATE OF call SKIP LOCKED
)
UPDATE commit_calls call SET owner = $4, attempts = attempts + 1, due_at = now() + make_interval(secs => $5)
FROM due, commits c WHERE call.commit_id = due.commit_id AND c.id = due.commit_id
RETURNING c.id, c.session_id AS "sessionId", run_id AS "runId", kind, from_id AS "fromId", to_id AS "toId", attempts AS attempt`;

export function claimCalls(
  db: Database,
  agentId: string,
  { running, limit, leaseSeconds }: { running: string[]; limit: number; leaseSeconds: number },
): Promise<CommitCall[]> {
  return db.query<CommitCall>(CLAIM, [agentId, running, limit, db.replicaId, leaseSeconds]);
}

/** Extends the lease, or with no owner gives it up until then. False if another replica has taken the call. */
export async function postponeCall(sql: Sql, call: CommitCall, seconds: number, owner?: string): Promise<boolean> {
  const rows = await sql.query(
    `UPDATE commit_calls SET due_at = now() + make_interval(secs => $3), owner = $4
     WHERE commit_id = $1 AND attempts = $2 AND owner IS NOT NULL RETURNING 1`,
    [call.id, call.attempt, seconds, owner],
  );
  return rows.length > 0;
}

/** Fenced: the next call must not begin while a replica that took this one over is still making it. */
export async function finishCall(sql: Sql, { id, attempt }: CommitCall): Promise<void> {
  await sql.query("DELETE FROM commit_calls WHERE commit_id = $1 AND attempts = $2", [id, attempt]);
}

/** Whether the session's last commit was made by an agent with an `onCommitted` hook. */
export async function announcesCommits(sql: Sql, sessionId: string): Promise<boolean> {
  return (await sql.query("SELECT FROM sessions WHERE id = $1 AND announces", [sessionId])).length > 0;
}
