import type { Sql } from "../db/sql.js";

/** What a session's next turn starts from: a checkpoint in a sandbox, or a conversation on the host. */
export interface RecoveryPoint {
  checkpointId: string | null;
  nativeId: string | null;
}

export async function readRecoveryPoint(sql: Sql, sessionId: string): Promise<RecoveryPoint> {
  const [point] = await sql.query<RecoveryPoint>(
    `SELECT checkpoint_id AS "checkpointId", native_id AS "nativeId" FROM sessions WHERE id = $1`,
    [sessionId],
  );
  return point ?? { checkpointId: null, nativeId: null };
}

export async function saveNativeId(tx: Sql, sessionId: string, nativeId: string): Promise<void> {
  await tx.query("UPDATE sessions SET native_id = $2 WHERE id = $1", [sessionId, JSON.stringify(nativeId)]);
}

export interface SessionSummary {
  sessionId: string;
  agentId: string;
  userId: string | null;
  runs: number;
  checkpointId: string | null;
  updatedAt: Date;
}

const SUMMARY = `SELECT id AS "sessionId", component_id AS "agentId", user_id AS "userId", last_seq AS runs,
  checkpoint_id AS "checkpointId", updated_at AS "updatedAt" FROM sessions`;

export async function findSession(sql: Sql, sessionId: string): Promise<SessionSummary | undefined> {
  return (await sql.query<SessionSummary>(`${SUMMARY} WHERE id = $1`, [sessionId]))[0];
}

/** The most recently used first. */
export function listSessions(sql: Sql, limit: number): Promise<SessionSummary[]> {
  return sql.query<SessionSummary>(`${SUMMARY} ORDER BY updated_at DESC LIMIT $1`, [limit]);
}
