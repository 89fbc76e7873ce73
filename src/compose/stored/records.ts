import type { ComponentType } from "../../core/run.js";
import { type FoundRow, type Reserve, type RowReader, sizeSql, totalSize, weightSql } from "../../db/batches.js";
import type { Sql } from "../../db/sql.js";
import { withoutNulls } from "../../queue/records.js";
import type { StoredComponent, StoredVersion } from "../../wire/components.js";
import { type Outline, outlineOf } from "./info.js";

const LISTED = `id, type, user_id AS "userId", details, current_version AS "currentVersion",
  last_version AS "lastVersion", created_at AS "createdAt", updated_at AS "updatedAt", deleted_at AS "deletedAt"`;

const COMPONENT = `${LISTED}, metadata`;

const VERSION = `component_id AS "componentId", version, stage, config, details,
  created_at AS "createdAt", updated_at AS "updatedAt"`;

async function rowsOf<Row extends StoredComponent>(sql: Sql, text: string, values: unknown[]): Promise<Row[]> {
  const rows = await sql.query<{ details: object; metadata?: object | null }>(text, values);
  return rows.map(({ metadata, details, ...row }) =>
    withoutNulls<Row>({ ...row, details: metadata ? { ...details, metadata } : details }),
  );
}

/** The columns `details` and `metadata`. They are apart so that discovery need not read the second, which may be large. */
function detailColumns({ metadata, ...details }: StoredComponent["details"]): unknown[] {
  return [JSON.stringify(details), metadata && JSON.stringify(metadata)];
}

export async function readComponent(sql: Sql, id: string): Promise<StoredComponent | undefined> {
  return (await rowsOf<StoredComponent>(sql, `SELECT ${COMPONENT} FROM components WHERE id = $1`, [id]))[0];
}

export async function lockComponent(tx: Sql, id: string): Promise<StoredComponent | undefined> {
  const text = `SELECT ${COMPONENT} FROM components WHERE id = $1 FOR NO KEY UPDATE`;
  return (await rowsOf<StoredComponent>(tx, text, [id]))[0];
}

/** Undefined if the id is taken. */
export async function insertComponent(
  tx: Sql,
  { id, type, userId, details }: Pick<StoredComponent, "id" | "type" | "userId" | "details">,
): Promise<StoredComponent | undefined> {
  const text = `INSERT INTO components (id, type, user_id, details, metadata) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT DO NOTHING RETURNING ${COMPONENT}`;
  return (await rowsOf<StoredComponent>(tx, text, [id, type, userId, ...detailColumns(details)]))[0];
}

export async function saveComponent(tx: Sql, component: StoredComponent): Promise<StoredComponent> {
  const { id, details, currentVersion, lastVersion, deletedAt } = component;
  const text = `UPDATE components SET details = $2, metadata = $3, current_version = $4, last_version = $5,
      updated_at = now(), deleted_at = CASE WHEN $6 THEN coalesce(deleted_at, now()) END
    WHERE id = $1 RETURNING ${COMPONENT}`;
  const values = [id, ...detailColumns(details), currentVersion, lastVersion, deletedAt !== undefined];
  return (await rowsOf<StoredComponent>(tx, text, values))[0] as StoredComponent;
}

export interface ComponentFilter {
  type?: ComponentType | undefined;
  /** Only this user's, and the shared ones that are published and not deleted. */
  confinedTo?: string | undefined;
  ids?: string[] | undefined;
  includeDeleted?: boolean;
}

const MATCHES = `type = coalesce($1, type) AND ($3::text[] IS NULL OR id = ANY($3)) AND ($4 OR deleted_at IS NULL)
  AND ($2::text IS NULL OR user_id = $2 OR user_id IS NULL AND current_version IS NOT NULL AND deleted_at IS NULL)`;

function filterValues({ type, confinedTo, ids, includeDeleted = false }: ComponentFilter): unknown[] {
  return [type, confinedTo, ids, includeDeleted];
}

/** Finds a page, the newest first, for {@link componentReader} to read. */
export async function findComponents(
  sql: Sql,
  filter: ComponentFilter,
  { limit, offset }: { limit: number; offset: number },
): Promise<{ found: FoundRow[]; total: number }> {
  const values = filterValues(filter);
  const page = `SELECT id, ${weightSql("details", "metadata")} AS weight FROM components WHERE ${MATCHES}
    ORDER BY created_at DESC, id LIMIT $5 OFFSET $6`;
  const [found, [counted]] = await Promise.all([
    sql.query<FoundRow>(page, [...values, limit, offset]),
    sql.query<{ total: number }>(`SELECT count(*) AS total FROM components WHERE ${MATCHES}`, values),
  ]);
  return { found, total: counted?.total ?? 0 };
}

export function componentReader(sql: Sql): RowReader<StoredComponent> {
  const wanted = "FROM components WHERE id = ANY($1::text[])";
  return {
    sizeOf: (ids) => totalSize(sql, `SELECT ${sizeSql("details", "metadata")} AS size ${wanted}`, [ids]),
    read: (ids) => rowsOf(sql, `SELECT ${COMPONENT} ${wanted} ORDER BY array_position($1, id)`, [ids]),
  };
}

const OUTLINED = `SELECT ${LISTED},
    (SELECT outline FROM component_versions WHERE component_id = id AND version = current_version)
  FROM components`;

/** Without its metadata, and with the outline of its current version if it has one. */
export async function readOutlined(
  sql: Sql,
  id: string,
): Promise<(StoredComponent & { outline?: Outline }) | undefined> {
  return (await rowsOf<StoredComponent>(sql, `${OUTLINED} WHERE id = $1`, [id]))[0];
}

/**
 * Those that have a current version, with its outline and without their metadata. The shared ones come first, so that
 * no user's can crowd them out.
 */
export async function currentComponents(
  sql: Sql,
  filter: ComponentFilter,
  limit: number,
  reserve: Reserve | undefined,
): Promise<(StoredComponent & { outline: Outline })[]> {
  const text = `${OUTLINED} WHERE ${MATCHES} AND current_version IS NOT NULL
    ORDER BY user_id IS NOT NULL, created_at, id LIMIT $5`;
  const values = [...filterValues(filter), limit];
  await reserve?.(
    await totalSize(sql, `SELECT ${sizeSql("details", "outline")} AS size FROM (${text}) listed`, values),
  );
  return rowsOf(sql, text, values);
}

export async function readVersion(sql: Sql, id: string, version: number): Promise<StoredVersion | undefined> {
  const text = `SELECT ${VERSION} FROM component_versions WHERE component_id = $1 AND version = $2`;
  return (await sql.query<StoredVersion>(text, [id, version]))[0];
}

/** Finds a page, the newest first, for {@link versionReader} to read. */
export function findVersions(
  sql: Sql,
  id: string,
  { withDrafts, limit, offset }: { withDrafts: boolean; limit: number; offset: number },
): Promise<FoundRow<number>[]> {
  const text = `SELECT version AS id, ${weightSql("config", "details")} AS weight FROM component_versions
    WHERE component_id = $1 AND ($2 OR stage = 'published') ORDER BY version DESC LIMIT $3 OFFSET $4`;
  return sql.query(text, [id, withDrafts, limit, offset]);
}

export function versionReader(sql: Sql, id: string): RowReader<StoredVersion, number> {
  const wanted = "FROM component_versions WHERE component_id = $1 AND version = ANY($2::int[])";
  return {
    sizeOf: (versions) => totalSize(sql, `SELECT ${sizeSql("config", "details")} AS size ${wanted}`, [id, versions]),
    read: (versions) => sql.query(`SELECT ${VERSION} ${wanted} ORDER BY array_position($2, version)`, [id, versions]),
  };
}

/** 0 if there is none. */
export async function latestVersion(sql: Sql, id: string): Promise<number> {
  const text = "SELECT max(version) AS latest FROM component_versions WHERE component_id = $1";
  return (await sql.query<{ latest: number | null }>(text, [id]))[0]?.latest ?? 0;
}

export async function saveVersion(
  tx: Sql,
  { componentId, version, stage, config, details }: Omit<StoredVersion, "createdAt" | "updatedAt">,
): Promise<StoredVersion> {
  const [saved] = await tx.query<StoredVersion>(
    `INSERT INTO component_versions (component_id, version, stage, config, details, outline)
     VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (component_id, version)
     DO UPDATE SET stage = $3, config = $4, details = $5, outline = $6, updated_at = now()
     RETURNING ${VERSION}`,
    [componentId, version, stage, ...[config, details, outlineOf(config)].map((value) => JSON.stringify(value))],
  );
  return saved as StoredVersion;
}

export async function deleteVersion(tx: Sql, id: string, version: number): Promise<void> {
  await tx.query("DELETE FROM component_versions WHERE component_id = $1 AND version = $2", [id, version]);
}
