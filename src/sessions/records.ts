import type { NewSession, Session, SessionDetails } from "../core/session.js";
import type { WorkspaceSource } from "../core/workspace.js";
import { type RowReader, sizeSql, totalSize } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { type ComponentKey, type FactoryInput, SUBMITTED_RUN, withoutNulls } from "../queue/records.js";
import { nameColumns } from "../queue/session-name.js";

export const SESSION_STATUS = `coalesce(
  (SELECT r.status FROM lanes l JOIN runs r ON r.id = l.head_run_id WHERE l.session_id = sessions.id AND ${SUBMITTED_RUN}
   ORDER BY r.seq LIMIT 1),
  outcome)`;

/** An edit is deleted unless it commits, so no list has it before that. */
export const LISTED_RUN = `(finished_at IS NOT NULL OR ${SUBMITTED_RUN})`;

// Runs go only with their session, and are numbered without gaps until it can have edits.
export const RUN_COUNT = `CASE WHEN EXISTS (SELECT FROM lanes WHERE session_id = sessions.id AND shared AND has_edits)
  THEN (SELECT count(*) FROM runs WHERE session_id = sessions.id AND ${LISTED_RUN}) ELSE last_seq END`;

const COLUMNS = `${SESSION_STATUS} AS status, parent_id AS "parentSessionId",
  id AS "sessionId", component_type AS "componentType", component_id AS "componentId", user_id AS "userId",
  name, workspace, ${RUN_COUNT} AS runs, checkpoint_id AS "checkpointId", created_at AS "createdAt", updated_at AS "updatedAt"`;

export async function findSession(sql: Sql, sessionId: string): Promise<Session | undefined> {
  const [row] = await sql.query(`SELECT ${COLUMNS} FROM sessions WHERE id = $1`, [sessionId]);
  return row && withoutNulls(row);
}

/** Reads sessions with their details. Release 0.1.0 set those no limit, so they can be very large. */
export function sessionReader(
  sql: Sql,
  { withFactoryInput = false } = {},
): RowReader<Session & SessionDetails & { factoryInput?: Record<string, unknown> }> {
  const wanted = "FROM sessions WHERE id = ANY($1::text[])";
  const input = withFactoryInput ? "factory_input_of(id)" : "NULL";
  return {
    sizeOf: (ids) =>
      totalSize(sql, `SELECT ${sizeSql("name", "details", "workspace", input)} AS size ${wanted}`, [ids]),
    async read(ids) {
      const text = `SELECT ${COLUMNS}, details, ${input} AS "factoryInput" ${wanted} ORDER BY array_position($1, id)`;
      const rows = await sql.query<{ details: SessionDetails }>(text, [ids]);
      return rows.map(({ details, ...columns }) => withoutNulls({ ...columns, ...details }));
    },
  };
}

/** Undefined if the id is taken. */
export async function createSession(sql: Sql, session: NewSession & SessionDetails): Promise<Session | undefined> {
  const { sessionId, componentType, componentId, userId, name, state, metadata, summary } = session;
  const [row] = await sql.query(
    `INSERT INTO sessions (id, component_type, component_id, user_id, name, plain_name, details)
     VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING ${COLUMNS}`,
    [sessionId, componentType, componentId, userId, ...nameColumns(name), JSON.stringify({ state, metadata, summary })],
  );
  return row && withoutNulls(row);
}

/** Replaces the fields that are given. Undefined if there is no such session. */
export async function updateSession(
  sql: Sql,
  sessionId: string,
  { name, ...details }: SessionDetails & Pick<Session, "name">,
): Promise<Session | undefined> {
  const [row] = await sql.query(
    `UPDATE sessions SET name = coalesce($2, name), plain_name = coalesce($3, plain_name), updated_at = now(),
       details = CASE WHEN $4::text = '{}' THEN details ELSE json_with(details, $4::json) END
     WHERE id = $1 RETURNING ${COLUMNS}`,
    [sessionId, ...nameColumns(name), JSON.stringify(details)],
  );
  return row && withoutNulls(row);
}

export async function saveNativeId(tx: Sql, sessionId: string, nativeId: string): Promise<void> {
  await tx.query("UPDATE sessions SET native_id = $2 WHERE id = $1", [sessionId, JSON.stringify(nativeId)]);
}

/** Records what the session did start from, which a later submission may have replaced in the meantime. */
export async function saveWorkspace(tx: Sql, sessionId: string, source: WorkspaceSource): Promise<void> {
  const { uploadId: _uploadId, ...kept } = source;
  await tx.query("UPDATE sessions SET workspace = $2 WHERE id = $1", [sessionId, JSON.stringify(kept)]);
}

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
