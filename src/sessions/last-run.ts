import type { Sql } from "../db/sql.js";
import type { ComponentKey, RunRequest } from "../queue/records.js";

const LAST_RUN = `
SELECT r.id AS "runId", r.request, r.served_by AS "servedBy", s.component_type AS type, s.component_id AS id,
  s.user_id AS "userId"
FROM runs r JOIN sessions s ON s.id = r.session_id WHERE s.id = $1 ORDER BY r.seq DESC LIMIT 1`;

interface LastRun extends ComponentKey {
  runId: string;
  request: RunRequest;
  servedBy: string | null;
  userId: string | null;
}

/** What a session's newest run was submitted to, and by whom. */
export async function lastRunOf(sql: Sql, sessionId: string): Promise<LastRun | undefined> {
  return (await sql.query<LastRun>(LAST_RUN, [sessionId]))[0];
}
