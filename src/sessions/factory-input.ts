import type { Sql } from "../db/sql.js";
import type { ComponentKey, FactoryInput } from "../queue/records.js";

const READ = `
SELECT factory_input_of(id) AS input FROM sessions
WHERE id = $1 AND component_type = $2 AND component_id = $3 AND user_id IS NOT DISTINCT FROM $4`;

/** What a session's factory builds from when a run gives nothing. Another user's or component's session has none. */
export async function readFactoryInput(
  sql: Sql,
  { sessionId, userId, type, id }: ComponentKey & { sessionId: string; userId?: string | undefined },
): Promise<FactoryInput | undefined> {
  const [row] = await sql.query<{ input: FactoryInput | null }>(READ, [sessionId, type, id, userId]);
  return row?.input ?? undefined;
}
