import type { Sql } from "../db/sql.js";

const BELONGS = `
WITH RECURSIVE line AS (
  SELECT session_id, parent_run_id FROM runs WHERE id = $1
  UNION ALL SELECT r.session_id, r.parent_run_id FROM runs r JOIN line ON r.id = line.parent_run_id
) SELECT FROM line WHERE session_id = $2 LIMIT 1`;

/** Whether a run is one of the session's, or a member's or a step's that works for one of them, at any depth. */
export async function belongsToSession(sql: Sql, runId: string, sessionId: string): Promise<boolean> {
  return (await sql.query(BELONGS, [runId, sessionId])).length > 0;
}
