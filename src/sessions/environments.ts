import type { PreparedEnvironment } from "../core/environment.js";
import { type Failure, TurnholdError } from "../core/errors.js";
import { asUuid } from "../core/ids.js";
import type { WorkspaceSource } from "../core/workspace.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { withoutNulls } from "../queue/records.js";
import { deleteSession } from "./delete.js";

/** The `environments` table. An environment's state is that of the run which builds it. */

/** How long past its age an environment may serve while no rebuild succeeds. One that nobody uses then goes. */
const GRACE = "interval '7 days'";

const JOINED = "environments e JOIN runs r ON r.id = e.id JOIN sessions s ON s.id = e.session_id";
const AGED_AT = "r.finished_at + make_interval(secs => least(max_age_seconds, 1e10))";
const LATER = "SELECT FROM environments later JOIN runs build USING (id) WHERE later.key = e.key AND later.seq > e.seq";
const IS_REPLACED = `CASE WHEN r.status = 'COMPLETED'
  THEN EXISTS (${LATER} AND build.status = 'COMPLETED') OR ${AGED_AT} + ${GRACE} < now()
  ELSE r.finished_at IS NOT NULL AND (EXISTS (${LATER}) OR r.finished_at + interval '1 day' < now()) END`;

const COLUMNS = `e.id AS "environmentId", s.id AS "sessionId", s.component_id AS "agentId", s.user_id AS "userId", scope,
  s.workspace AS source, e.used_at AS "usedAt", r.created_at AS "createdAt", r.finished_at AS "endedAt",
  CASE WHEN r.status = 'COMPLETED' THEN 'ready' WHEN r.finished_at IS NULL THEN 'building' ELSE 'failed' END AS status,
  extract(epoch FROM now() - r.finished_at)::float AS "ageSeconds", json_field(r.result, 'error') AS error,
  json_field(json_field(r.result, 'metadata'), 'warnings') AS warnings,
  json_field(json_field(r.request, 'operation'), 'userId') AS "askedBy",
  (SELECT bytes FROM checkpoints WHERE id = s.checkpoint_id) AS "sizeBytes"`;

export type RepositorySource = WorkspaceSource & { origin: { type: "repository" } };

export interface EnvironmentRecord
  extends Pick<PreparedEnvironment, "environmentId" | "agentId" | "userId" | "scope" | "status"> {
  sessionId: string;
  source: RepositorySource;
  /** The user whose run or call began the build. */
  askedBy?: string;
  /** Since its build ended. */
  ageSeconds?: number;
  error?: Failure;
  warnings?: string[];
  sizeBytes?: number;
  createdAt: Date;
  endedAt?: Date;
  usedAt?: Date;
}

export function shownEnvironment(record: EnvironmentRecord): PreparedEnvironment {
  const { environmentId, agentId, userId, scope, status, source, error, createdAt, usedAt } = record;
  const built = status === "ready" && { commit: source.commit, sizeBytes: record.sizeBytes, builtAt: record.endedAt };
  return withoutNulls({
    ...{ environmentId, agentId, userId, scope, repository: source.origin.url, ref: source.origin.ref },
    ...{ setup: source.setup, status, runId: environmentId, ...built, usedAt, error, createdAt },
  });
}

async function read(sql: Sql, rest: string, values: unknown[]): Promise<EnvironmentRecord[]> {
  const rows = await sql.query(`SELECT ${COLUMNS} FROM ${JOINED} WHERE ${rest}`, values);
  return rows.map((row) => withoutNulls(row));
}

/** The one that serves, the builds under way, and the latest build if it failed. The newest first. */
export function environmentsByKey(sql: Sql, key: Buffer): Promise<EnvironmentRecord[]> {
  return read(sql, `key = $1 AND NOT ${IS_REPLACED} ORDER BY e.seq DESC`, [key]);
}

/** Also one that has been replaced, until it is deleted. */
export async function findEnvironment(sql: Sql, environmentId: string): Promise<EnvironmentRecord | undefined> {
  return (await read(sql, "e.id = $1", [environmentId]))[0];
}

export interface EnvironmentFilter {
  environmentId?: string | undefined;
  agentId?: string | undefined;
  /** That user's own, and none of a wider scope. */
  userId?: string | undefined;
}

const MATCHES = `($1::text IS NULL OR e.id::text = $1) AND ($2::text IS NULL OR s.component_id = $2)
  AND ($3::text IS NULL OR s.user_id = $3)`;

function valuesOf({ environmentId, agentId, userId }: EnvironmentFilter): unknown[] {
  return [environmentId === undefined ? null : (asUuid(environmentId)?.toLowerCase() ?? ""), agentId, userId];
}

/** The newest first. */
export async function listEnvironments(
  sql: Sql,
  filter: EnvironmentFilter,
  { limit, offset }: { limit: number; offset: number },
): Promise<{ environments: PreparedEnvironment[]; total: number }> {
  const listed = `${MATCHES} AND NOT ${IS_REPLACED}`;
  const [records, [count]] = await Promise.all([
    read(sql, `${listed} ORDER BY e.seq DESC LIMIT $4 OFFSET $5`, [...valuesOf(filter), limit, offset]),
    sql.query<{ total: number }>(`SELECT count(*) AS total FROM ${JOINED} WHERE ${listed}`, valuesOf(filter)),
  ]);
  return { environments: records.map(shownEnvironment), total: count?.total ?? 0 };
}

async function deleteWhere(db: Database, condition: string, values: unknown[]): Promise<number> {
  let deleted = 0;
  const found = await db.query<{ id: string }>(`SELECT s.id FROM ${JOINED} WHERE ${condition} ORDER BY e.seq`, values);
  for (const { id } of found) deleted += await deleteSession(db, id);
  return deleted;
}

/** Stops builds that are under way. Sessions that have started from one keep their files. */
export async function dropEnvironments(db: Database, filter: EnvironmentFilter): Promise<number> {
  // First, or the environment that a dropped one had replaced would serve again.
  await expireEnvironments(db);
  return deleteWhere(db, MATCHES, valuesOf(filter));
}

/** Deletes those that have been replaced, or are too old to serve. */
export function expireEnvironments(db: Database): Promise<number> {
  return deleteWhere(db, IS_REPLACED, []);
}

export function environmentNotFound(environmentId: string): TurnholdError {
  const message = `There is no environment ${JSON.stringify(environmentId.slice(0, 100))}. It may have been dropped or replaced: list them again.`;
  return new TurnholdError("environment_not_found", message);
}

/** Until the transaction ends, no other may begin a build under this key. */
export async function lockEnvironmentKey(tx: Sql, key: Buffer): Promise<void> {
  await tx.query("SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || $1, 4))", [key.toString("hex")]);
}

export interface NewEnvironment extends Pick<EnvironmentRecord, "environmentId" | "sessionId" | "agentId"> {
  key: Buffer;
  userId: string | undefined;
  scope: string | undefined;
  maxAgeSeconds: number;
}

/** The same transaction has to submit its run. */
export async function createEnvironment(tx: Sql, environment: NewEnvironment): Promise<void> {
  const { environmentId, sessionId, agentId, userId, key, scope, maxAgeSeconds } = environment;
  await tx.query(
    `WITH session AS (
       INSERT INTO sessions (id, parent_id, component_type, component_id, user_id) VALUES ($2, $2, 'agent', $3, $4)
     ) INSERT INTO environments (id, session_id, key, scope, max_age_seconds) VALUES ($1, $2, $5, $6, $7)`,
    [environmentId, sessionId, agentId, userId, key, scope, maxAgeSeconds],
  );
}
