import type { DeclaredServices } from "../core/service.js";
import type { Sql } from "../db/sql.js";

// One statement, so that a run which ends meanwhile is found as the one or the other. A savepoint goes with its run's end.
const DECLARED = `
SELECT c.services FROM checkpoints c JOIN sessions s ON s.id = c.session_id
WHERE s.id = $1 AND (c.id = s.checkpoint_id OR c.kind = 'savepoint') ORDER BY c.kind = 'savepoint' DESC LIMIT 1`;

/** What a session declares now: by the savepoint of its open run, or else by its recovery point. See `servicesOf`. */
export async function declaredServices(sql: Sql, sessionId: string): Promise<DeclaredServices> {
  const [row] = await sql.query<{ services: DeclaredServices | null }>(DECLARED, [sessionId]);
  return row?.services ?? {};
}
