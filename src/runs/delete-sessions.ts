import type { Database } from "../db/database.js";

/** A session is deleted if it meets every condition that is given. */
export interface Doomed {
  sessionIds?: string[] | undefined;
  userId?: string | undefined;
  /** As `componentName` gives them. */
  components?: string[] | undefined;
  /** Nothing was submitted, changed or finished for this long, and no run is open. */
  idleSeconds?: number | undefined;
}

const MATCHES = `($1::text[] IS NULL OR s.id = ANY($1)) AND ($2::text IS NULL OR s.user_id = $2)
  AND ($3::text[] IS NULL OR s.component_type || '/' || s.component_id = ANY($3))
  AND ($4::float IS NULL OR s.updated_at < now() - make_interval(secs => $4) AND NOT EXISTS (
    SELECT FROM runs r WHERE r.session_id = s.id AND coalesce(r.finished_at, now()) >= now() - make_interval(secs => $4)))`;

/**
 * Deletes sessions with their runs, events and checkpoints, and says how many. A running turn is stopped and commits
 * nothing. The notice `deleted` has every replica sweep for their computers.
 */
export async function deleteSessions(
  db: Database,
  { sessionIds, userId, components, idleSeconds }: Doomed,
): Promise<number> {
  const conditions = [userId, components, idleSeconds];
  const found = await db.query<{ id: string }>(`SELECT id FROM sessions s WHERE ${MATCHES}`, [
    sessionIds,
    ...conditions,
  ]);
  let deleted = 0;
  // One at a time, so that a transaction never holds two sessions, and the conditions are read again under the lock.
  for (const { id } of found) {
    deleted += await db.transaction(async (tx) => {
      await tx.query("SELECT FROM sessions WHERE id = $1 FOR UPDATE", [id]);
      await tx.query("SELECT FROM lanes WHERE session_id = $1 FOR UPDATE", [id]);
      const rows = await tx.query(
        `DELETE FROM sessions s WHERE ${MATCHES} RETURNING pg_notify(current_schema(), 'deleted'), (
           SELECT count(pg_notify(current_schema(), topic || r.id)) FROM runs r, unnest('{"cancel ","finished "}'::text[]) topic
           WHERE r.session_id = s.id AND r.finished_at IS NULL)`,
        [[id], ...conditions],
      );
      return rows.length;
    });
  }
  return deleted;
}
