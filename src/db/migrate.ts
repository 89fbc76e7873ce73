import pg from "pg";
import { messageOf, systemCodeOf, TurnholdError } from "../core/errors.js";
import type { Migration } from "./migration-list.js";
import { MIGRATIONS, SCHEMA_VERSION } from "./migration-list.js";
import type { Pool } from "./pool.js";
import type { Sql } from "./sql.js";

const INSUFFICIENT_PRIVILEGE = "42501";

export interface SchemaState {
  version: number;
  /** A random id of this schema, which labels its computers so that a sweep never touches another database's. */
  namespace: string;
}

/** The row of the table `turnhold`. */
interface StoredState extends SchemaState {
  oldest_version?: number | null;
}

/** Reads the schema's state: undefined if it is empty or absent. Refuses one that is too new, or not turnhold's. */
export async function readSchema(sql: Sql, schema: string): Promise<SchemaState | undefined> {
  const tables = await sql.query<{ name: string }>("SELECT tablename AS name FROM pg_tables WHERE schemaname = $1", [
    schema,
  ]);
  if (tables.length === 0) return undefined;
  const ours = tables.some(({ name }) => name === "turnhold");
  // Named in full: the search path silently passes over a schema that this role may not use.
  const [row] = ours ? await sql.query<Partial<StoredState>>(`TABLE ${pg.escapeIdentifier(schema)}.turnhold`) : [];
  if (typeof row?.version !== "number" || typeof row.namespace !== "string") {
    throw new TurnholdError(
      "schema_incompatible",
      `Schema "${schema}" holds tables that are not turnhold's. Choose an empty one with the schema option.`,
    );
  }
  const { version, namespace } = row;
  const oldest = row.oldest_version ?? version;
  if (oldest > SCHEMA_VERSION) {
    throw new TurnholdError(
      "schema_incompatible",
      `Schema "${schema}" is at version ${version}, and needs a turnhold that knows ${oldest}. This one knows ${SCHEMA_VERSION}. Upgrade turnhold.`,
    );
  }
  return { version, namespace };
}

/** The same, for the schema that is in use. */
export async function rereadSchema(sql: Sql): Promise<SchemaState | undefined> {
  const [current] = await sql.query<{ schema: string }>("SELECT current_schema() AS schema");
  return readSchema(sql, current?.schema ?? "");
}

/** Whether the schema has this namespace, and code that knows this version may work on it. */
export async function schemaIs(sql: Sql, { version, namespace }: SchemaState): Promise<boolean> {
  const [row] = await sql.query<StoredState>("TABLE turnhold");
  return row?.namespace === namespace && (row.oldest_version ?? row.version) <= version && version <= row.version;
}

/** Brings the schema up to date, creating it if need be. Safe when several processes start at once. */
export async function migrate(pool: Pool, schema: string, migrations = MIGRATIONS): Promise<SchemaState> {
  try {
    return await applyMigrations(pool, schema, migrations);
  } catch (cause) {
    if (systemCodeOf(cause) !== INSUFFICIENT_PRIVILEGE) throw cause;
    throw new TurnholdError(
      "database_unavailable",
      `The database role may not set up schema "${schema}" (${messageOf(cause)}). ` +
        `Connect as its owner or, if it does not exist, have an administrator run: CREATE SCHEMA ${schema} AUTHORIZATION <role>`,
      { cause },
    );
  }
}

async function applyMigrations(pool: Pool, schema: string, migrations: readonly Migration[]): Promise<SchemaState> {
  const seen = await readSchema(pool, schema);
  if (seen && seen.version >= migrations.length) return seen;
  return pool.transaction(async (tx) => {
    await tx.query("SELECT pg_advisory_xact_lock(hashtextextended($1, 1))", [schema]);
    // Asked first, since IF NOT EXISTS needs the right to create schemas even when this one is there.
    const [exists] = await tx.query("SELECT 1 FROM pg_namespace WHERE nspname = $1", [schema]);
    if (!exists) await tx.query(`CREATE SCHEMA ${pg.escapeIdentifier(schema)}`);
    // Setting the path again makes this connection see a schema that another has just created.
    await tx.query(`SET LOCAL search_path = ${pg.escapeIdentifier(schema)}`);
    const found = exists ? await readSchema(tx, schema) : undefined;
    // A later release may have had the lock first.
    if (found && found.version >= migrations.length) return found;
    for (const { sql } of migrations.slice(found?.version)) await tx.query(sql);
    const [state] = await tx.query<SchemaState>(
      "UPDATE turnhold SET version = $1, oldest_version = nullif($2::int, $1::int) RETURNING version, namespace",
      [migrations.length, Math.max(...migrations.map(({ oldestVersion }) => oldestVersion))],
    );
    return state as SchemaState;
  });
}
