import type { Sql } from "../db/sql.js";

/** The most bytes and entries that any of a session's checkpoints has. */
export async function largestCheckpoint(sql: Sql, sessionId: string): Promise<{ bytes: number; entries: number }> {
  const text = "SELECT max(bytes) AS bytes, max(entries) AS entries FROM checkpoints WHERE session_id = $1";
  const [row] = await sql.query<{ bytes: number | null; entries: number | null }>(text, [sessionId]);
  return { bytes: row?.bytes ?? 0, entries: row?.entries ?? 0 };
}
