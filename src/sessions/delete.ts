import { TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";

/** A session is deleted if it meets every condition that is given. */
export interface SessionFilter {
  sessionIds?: string[] | undefined;
  userId?: string | undefined;
  /** As `componentName` gives them. */
  components?: string[] | undefined;
  /** Widens `components` to the sessions whose runs are served by one of these keys. */
  servedBy?: string[] | undefined;
  /** Nothing was submitted, changed or finished for this long, and no run is open. */
  idleSeconds?: number | undefined;
}

const MATCHES = `($1::text[] IS NULL OR s.id = ANY($1)) AND ($2::text IS NULL OR s.user_id = $2)
  AND ($3::text[] IS NULL OR s.component_type || '/' || s.component_id = ANY($3)
    OR $5::text[] <> '{}' AND EXISTS (SELECT FROM runs r WHERE r.session_id = s.id AND r.served_by = ANY($5)))
  AND ($4::float IS NULL OR s.updated_at < now() - make_interval(secs => $4) AND NOT EXISTS (
    SELECT FROM runs r WHERE r.session_id = s.id AND coalesce(r.finished_at, now()) >= now() - make_interval(secs => $4)))`;

// An environment of a wider scope stays, without the id and the metadata of the user who caused its build.
const FORGET_ASKER = `
WITH build AS (
  UPDATE runs SET request = json_with(request, '{"metadata":null,"operation":{"kind":"prepare"}}'), expired = finished_at IS NOT NULL
  WHERE id IN (SELECT e.id FROM environments e JOIN sessions s ON s.id = e.session_id WHERE scope IS NOT NULL AND ${MATCHES})
    AND json_field(json_field(request, 'operation'), 'userId') #>> '{}' = $6
  RETURNING id, expired
) DELETE FROM events WHERE run_id IN (SELECT id FROM build WHERE expired)`;

const STOP = `
SELECT pg_notify(current_schema(), topic || id) FROM runs, unnest('{"cancel ","finished "}'::text[]) topic
WHERE session_id = ANY($1) AND finished_at IS NULL`;

/** Locks a session and then its descendants, a generation at a time, and gives their ids. */
async function lockFamily(tx: Sql, sessionIds: string[]): Promise<string[]> {
  if (sessionIds.length === 0) return [];
  await tx.query("SELECT FROM sessions WHERE id = ANY($1) FOR UPDATE", [sessionIds]);
  await tx.query("SELECT FROM lanes WHERE session_id = ANY($1) FOR UPDATE", [sessionIds]);
  const children = await tx.query<{ id: string }>(
    "SELECT id FROM sessions WHERE parent_id = ANY($1) AND id <> parent_id",
    [sessionIds],
  );
  return [
    ...sessionIds,
    ...(await lockFamily(
      tx,
      children.map(({ id }) => id),
    )),
  ];
}

/** Gives 1, or 0 if the session has gone or no longer meets the conditions. */
export function deleteSession(db: Database, id: string, conditions: unknown[] = Array(4).fill(null)): Promise<number> {
  return db.transaction(async (tx) => {
    const family = await lockFamily(tx, [id]);
    if ((await tx.query(`SELECT FROM sessions s WHERE ${MATCHES}`, [[id], ...conditions])).length === 0) return 0;
    await tx.query(STOP, [family]);
    await tx.query("DELETE FROM sessions WHERE id = $1 RETURNING pg_notify(current_schema(), 'deleted')", [id]);
    return 1;
  });
}

/**
 * Deletes sessions with their child sessions, runs, events and checkpoints, and says how many it was asked for. A user's environments go with all their sessions. A running turn is stopped and commits
 * nothing. The notice `deleted` has every replica sweep for their computers.
 */
export async function deleteSessions(
  db: Database,
  { sessionIds, userId, components, servedBy, idleSeconds }: SessionFilter,
): Promise<number> {
  const conditions = [userId, components, idleSeconds, servedBy];
  const found = await db.query<{ id: string }>(`SELECT id FROM sessions s WHERE ${MATCHES} AND parent_id IS NULL`, [
    sessionIds,
    ...conditions,
  ]);
  let deleted = 0;
  // One at a time, so that a transaction never holds two sessions, and the conditions are read again under the lock.
  for (const { id } of found) deleted += await deleteSession(db, id, conditions);
  // After their sessions, one of which could otherwise begin another build.
  if (userId !== undefined && !sessionIds) {
    await db.query(FORGET_ASKER, [null, null, components, idleSeconds, servedBy, userId]);
    const text = `SELECT id FROM sessions s WHERE ${MATCHES} AND parent_id = id`;
    for (const { id } of await db.query<{ id: string }>(text, [null, ...conditions])) await deleteSession(db, id);
  }
  // Its parent would go on with a member that has silently forgotten everything.
  const text = `SELECT id, parent_id AS "parentId" FROM sessions s WHERE ${MATCHES} AND parent_id <> id LIMIT 1`;
  const [child] = sessionIds ? await db.query<{ id: string; parentId: string }>(text, [sessionIds, ...conditions]) : [];
  if (!child) return deleted;
  const message = `Session "${child.id}" is part of the team or workflow session "${child.parentId}". Delete that one.`;
  throw new TurnholdError("invalid_request", message);
}
