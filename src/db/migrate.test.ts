import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { databaseUrl, newSchemaName, openDatabase } from "../../test/support/database.js";
import { nodeProgram } from "../../test/support/node-program.js";
import { DbEndpoint } from "./connection/endpoint.js";
import { migrate, readSchema } from "./migrate.js";
import { SCHEMA_VERSION } from "./migration-list.js";
import { runs } from "./migrations/001-runs.js";
import { Pool } from "./pool.js";

const startReplica = nodeProgram(
  import.meta.dirname,
  `
  import { once } from "node:events";
  import { Database } from "./database.js";
  console.log('"loaded"');
  await once(process.stdin.resume(), "end");
  const { namespace, schemaVersion } = await Database.open({ connectionString: process.argv[2] }, process.argv[3], 2);
  console.log(JSON.stringify({ namespace, schemaVersion }));`,
);

function poolOn(schema, connectionString = databaseUrl()) {
  const pool = new Pool(new DbEndpoint({ connectionString }), schema, 2);
  onTestFinished(() => pool.close());
  return pool;
}

async function schemaHolding(sql) {
  const schema = newSchemaName();
  const pool = poolOn(schema);
  await pool.query(`CREATE SCHEMA ${schema}; ${sql}`);
  return { schema, pool };
}

test("processes that migrate at once agree on one schema, and exit without being closed", async () => {
  const schema = newSchemaName();
  const replicas = Array.from({ length: 6 }, () => startReplica([databaseUrl(), schema]));
  await Promise.all(replicas.map((replica) => replica.nextJson()));
  for (const replica of replicas) replica.child.stdin.end();
  const seen = await Promise.all(replicas.map((replica) => replica.nextJson()));
  const { namespace } = await openDatabase(schema);
  expect(seen).toEqual(replicas.map(() => ({ namespace, schemaVersion: SCHEMA_VERSION })));
  for (const replica of replicas) expect(await replica.ended).toMatchObject({ code: 0, stderr: "" });
});

test("replicas that open at once migrate an older schema, which keeps its namespace", async () => {
  const { schema, pool } = await schemaHolding(`${runs}; UPDATE turnhold SET version = 1`);
  const before = await readSchema(pool, schema);
  expect(before.version).toBe(1);
  for (const db of await Promise.all(Array.from({ length: 8 }, () => openDatabase(schema)))) {
    expect(db).toMatchObject({ namespace: before.namespace, schemaVersion: SCHEMA_VERSION });
    expect(await db.query("TABLE computers")).toEqual([]);
  }
});

test("a newer schema is refused and left as it is", async () => {
  const db = await openDatabase();
  await db.query("UPDATE turnhold SET version = version + 1");
  const message = expect.stringContaining("Upgrade turnhold");
  await expect(openDatabase(db.schema)).rejects.toMatchObject({ code: "schema_incompatible", message });
  expect(await db.query("SELECT version FROM turnhold")).toEqual([{ version: SCHEMA_VERSION + 1 }]);
});

test.for(["orders", "turnhold"])("a schema with someone else's table named %s is refused", async (table) => {
  const { schema, pool } = await schemaHolding(`CREATE TABLE ${table} (id integer)`);
  const message = expect.stringContaining("not turnhold's");
  await expect(openDatabase(schema)).rejects.toMatchObject({ code: "schema_incompatible", message });
  expect(await pool.query("SELECT 1 FROM pg_tables WHERE schemaname = $1", [schema])).toHaveLength(1);
});

test("a migration that fails leaves nothing of itself", async () => {
  const { schema, pool } = await schemaHolding(
    `${runs}; UPDATE turnhold SET version = 1; CREATE VIEW computers AS SELECT`,
  );
  await expect(migrate(pool, schema)).rejects.toThrow("computers");
  await pool.query("DROP VIEW computers");
  expect((await migrate(pool, schema)).version).toBe(SCHEMA_VERSION);
});

test("a role that may not create schemas is told so, and can use one that was made for it", async () => {
  const [schema, password] = [newSchemaName(), randomBytes(8).toString("hex")];
  const admin = poolOn(schema);
  await admin.query(`CREATE ROLE ${schema} LOGIN PASSWORD '${password}'`);
  const url = Object.assign(new URL(databaseUrl()), { username: schema, password }).href;
  const refusal = { code: "database_unavailable", message: expect.stringContaining("CREATE SCHEMA") };
  await expect(migrate(poolOn(schema, url), schema)).rejects.toMatchObject(refusal);
  await admin.query(`CREATE SCHEMA ${schema} AUTHORIZATION ${schema}`);
  expect((await migrate(poolOn(schema, url), schema)).version).toBe(SCHEMA_VERSION);

  const others = await openDatabase();
  await expect(migrate(poolOn(others.schema, url), others.schema)).rejects.toMatchObject(refusal);
});
