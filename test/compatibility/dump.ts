// A schema's rows as text, which any Postgres reads back with no pg_dump or psql.
import { cpSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { scratchDir } from "../support/agents.js";
import { databaseUrl, newSchemaName } from "../support/database.js";
import { migrations } from "./release.js";

const PACKS = "<packs>";
const quote = pg.escapeIdentifier;

async function connected(schema, work) {
  const options = `-c search_path=${schema} -c TimeZone=UTC -c DateStyle=ISO -c bytea_output=hex`;
  const client = new pg.Client({ connectionString: databaseUrl(), options });
  await client.connect();
  try {
    return await work(async (text, values?) => (await client.query(text, values)).rows);
  } finally {
    await client.end();
  }
}

const COLUMNS = `
SELECT table_name AS table, column_name AS name, udt_name AS type, is_identity = 'YES' AS counts
FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
WHERE table_schema = current_schema() AND table_type = 'BASE TABLE' AND is_generated = 'NEVER'
ORDER BY table_name, ordinal_position`;

/** A time is kept as its age, so the rows are as young at every load as they were here, whatever the clock says. */
export function dump(schema, packsDir, release) {
  return connected(schema, async (sql) => {
    const [columns, [{ now }]] = [await sql(COLUMNS), await sql("SELECT now()::text")];
    const lines = [];
    // The signing key is a secret, and the migration makes a new one. Triggers count the sessions as they are loaded.
    for (const table of new Set(
      columns.map(({ table }) => table).filter((name) => !["signing_key", "session_counts"].includes(name)),
    )) {
      const list = columns
        .filter((column) => column.table === table)
        .map(({ name, type }) => {
          const value = type === "timestamptz" ? `extract(epoch FROM '${now}' - ${quote(name)})` : quote(name);
          return `(${value})::text AS ${quote(name)}`;
        });
      for (const row of await sql(`SELECT ${list} FROM ${quote(table)}`)) {
        if (row.store) row.store = row.store.replace(packsDir, PACKS);
        lines.push({ table, row });
      }
    }
    release.write("database", lines);
    cpSync(packsDir, join(release.dir, "packs"), { recursive: true });
  });
}

/** Gives a schema and a store's folder as the release left them. Later migrations have not run. */
export async function load(release) {
  const [schema, packsDir] = [newSchemaName(), scratchDir()];
  cpSync(join(release.dir, "packs"), packsDir, { recursive: true });
  await connected(schema, async (sql) => {
    await sql(`BEGIN; CREATE SCHEMA ${schema}`);
    for (const { text } of migrations.slice(0, release.read("migrations").length)) await sql(text);
    await sql("DELETE FROM turnhold");
    const columns = await sql(COLUMNS);
    const values = [];
    const inserts = release.read("database").map(({ table, row }, at) => {
      if (row.store) row.store = row.store.replace(PACKS, () => packsDir);
      const list = Object.entries(row).map(([name, value]) => {
        const { type } = columns.find((column) => column.table === table && column.name === name);
        const parameter = `$${values.push(value)}`;
        return type === "timestamptz" ? `now() - make_interval(secs => ${parameter})` : parameter;
      });
      return `r${at} AS (INSERT INTO ${quote(table)} (${Object.keys(row).map(quote)}) OVERRIDING SYSTEM VALUE VALUES (${list}))`;
    });
    // One statement, since some tables refer to each other and keys are checked at its end.
    await sql(`WITH ${inserts} SELECT`, values);
    for (const { table, name } of columns.filter(({ counts }) => counts)) {
      await sql(`SELECT setval(pg_get_serial_sequence($1, $2), max(${quote(name)})) FROM ${quote(table)}`, [
        table,
        name,
      ]);
    }
    await sql("COMMIT");
  });
  return { schema, packsDir };
}
