import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { ComponentType, RunStatus } from "../protocol/run.js";
import type { WorkspaceSource } from "../protocol/workspace.js";
import { withoutNulls } from "./records.js";

/** What a client keeps on a session. turnhold only stores it. */
export interface SessionDetails {
  name?: string | undefined;
  state?: Record<string, unknown> | undefined;
  metadata?: Record<string, unknown> | undefined;
  summary?: Record<string, unknown> | undefined;
}

export interface NewSession extends SessionDetails {
  sessionId: string;
  componentType: ComponentType;
  /** Absent only before the first run of a session that was created empty. */
  componentId?: string | undefined;
  userId?: string | undefined;
}

export interface Session extends NewSession {
  runs: number;
  /** That of its oldest open run, or else of its last. */
  status?: RunStatus;
  parentSessionId?: string;
  checkpointId?: string;
  workspace?: WorkspaceSource;
  createdAt: Date;
  updatedAt: Date;
}

/** A name that is taken from a first message is cut to this. */
const DEFAULT_NAME_LENGTH = 500;

function plain(name: string): string {
  return name.toLowerCase().replaceAll("\0", "").toWellFormed();
}

/** The values of `sessions.name` and `sessions.plain_name`. */
function nameColumns(name: string | undefined): [string | undefined, string | undefined] {
  return name === undefined ? [undefined, undefined] : [JSON.stringify(name), plain(name)];
}

export function defaultNameColumns(firstMessage: string): ReturnType<typeof nameColumns> {
  const isCut = firstMessage.length > DEFAULT_NAME_LENGTH;
  return nameColumns(isCut ? firstMessage.slice(0, DEFAULT_NAME_LENGTH).replace(/[\ud800-\udbff]$/, "") : firstMessage);
}

const STATUS = `coalesce(
  (SELECT r.status FROM lanes l JOIN runs r ON r.id = l.head_run_id WHERE l.session_id = sessions.id ORDER BY r.seq LIMIT 1),
  (SELECT status FROM runs WHERE session_id = sessions.id ORDER BY seq DESC LIMIT 1))`;

const COLUMNS = `${STATUS} AS status, parent_id AS "parentSessionId",
  id AS "sessionId", component_type AS "componentType", component_id AS "componentId", user_id AS "userId",
  name, details, workspace, last_seq AS runs, checkpoint_id AS "checkpointId", created_at AS "createdAt", updated_at AS "updatedAt"`;

type SessionRow = { details: SessionDetails };

function sessionOf({ details, ...columns }: SessionRow): Session {
  return withoutNulls({ ...columns, ...details });
}

export async function findSession(sql: Sql, sessionId: string): Promise<Session | undefined> {
  const [row] = await sql.query<SessionRow>(`SELECT ${COLUMNS} FROM sessions WHERE id = $1`, [sessionId]);
  return row && sessionOf(row);
}

/** Undefined if the id is taken. */
export async function createSession(sql: Sql, session: NewSession): Promise<Session | undefined> {
  const { sessionId, componentType, componentId, userId, name, state, metadata, summary } = session;
  const [row] = await sql.query<SessionRow>(
    `INSERT INTO sessions (id, component_type, component_id, user_id, name, plain_name, details)
     VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING ${COLUMNS}`,
    [sessionId, componentType, componentId, userId, ...nameColumns(name), JSON.stringify({ state, metadata, summary })],
  );
  return row && sessionOf(row);
}

/** Replaces the fields that are given. Undefined if there is no such session. */
export function updateSession(db: Database, sessionId: string, changes: SessionDetails): Promise<Session | undefined> {
  const { name, ...given } = changes;
  return db.transaction(async (tx) => {
    const [before] = await tx.query<SessionRow>("SELECT details FROM sessions WHERE id = $1 FOR NO KEY UPDATE", [
      sessionId,
    ]);
    const [row] = await tx.query<SessionRow>(
      `UPDATE sessions SET name = coalesce($2, name), plain_name = coalesce($3, plain_name), details = $4, updated_at = now()
       WHERE id = $1 RETURNING ${COLUMNS}`,
      [sessionId, ...nameColumns(name), JSON.stringify({ ...before?.details, ...withoutNulls<object>(given) })],
    );
    return row && sessionOf(row);
  });
}

const SORT_COLUMNS = { createdAt: "created_at", updatedAt: "updated_at", name: "plain_name" };

export interface SessionQuery {
  componentType?: string | undefined;
  componentId?: string | undefined;
  /** Only these sessions. */
  sessionIds?: string[] | undefined;
  userId?: string | undefined;
  /** The children of this session. Default: only sessions that have no parent. */
  parentSessionId?: string | undefined;
  status?: RunStatus | undefined;
  /** A part of the name, in any case. */
  name?: string | undefined;
  sortBy?: keyof typeof SORT_COLUMNS | undefined;
  order?: "asc" | "desc" | undefined;
  limit: number;
  offset?: number | undefined;
}

const MATCHING = `FROM sessions WHERE ($1::text IS NULL OR component_type = $1) AND ($2::text IS NULL OR component_id = $2)
  AND ($3::text[] IS NULL OR id = ANY($3)) AND ($4::text IS NULL OR user_id = $4)
  AND ($5::text IS NULL OR strpos(plain_name, $5) > 0) AND ($6::text IS NULL AND parent_id IS NULL OR parent_id = $6)
  AND ($7::text IS NULL OR ${STATUS} = $7)`;

export async function listSessions(sql: Sql, query: SessionQuery): Promise<{ sessions: Session[]; total: number }> {
  const { componentType, componentId, sessionIds, userId, name, sortBy = "createdAt", limit, offset = 0 } = query;
  const filter = [
    componentType,
    componentId,
    sessionIds,
    userId,
    name ? plain(name) : undefined,
    query.parentSessionId,
    query.status,
  ];
  const order = `${SORT_COLUMNS[sortBy]} ${query.order === "asc" ? "ASC" : "DESC"}, id`;
  const [rows, [count]] = await Promise.all([
    sql.query<SessionRow>(`SELECT ${COLUMNS} ${MATCHING} ORDER BY ${order} LIMIT $8 OFFSET $9`, [
      ...filter,
      limit,
      offset,
    ]),
    sql.query<{ total: number }>(`SELECT count(*) AS total ${MATCHING}`, filter),
  ]);
  return { sessions: rows.map(sessionOf), total: count?.total ?? 0 };
}

export async function saveNativeId(tx: Sql, sessionId: string, nativeId: string): Promise<void> {
  await tx.query("UPDATE sessions SET native_id = $2 WHERE id = $1", [sessionId, JSON.stringify(nativeId)]);
}

/** Records what the session did start from, which a later submission may have replaced in the meantime. */
export async function saveWorkspace(tx: Sql, sessionId: string, source: WorkspaceSource): Promise<void> {
  const { uploadId: _uploadId, ...kept } = source;
  await tx.query("UPDATE sessions SET workspace = $2 WHERE id = $1", [sessionId, JSON.stringify(kept)]);
}
