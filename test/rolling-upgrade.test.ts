import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { DbEndpoint } from "../src/db/connection/endpoint.js";
import { migrate, schemaIs } from "../src/db/migrate.js";
import { MIGRATIONS, SCHEMA_VERSION } from "../src/db/migration-list.js";
import { Pool } from "../src/db/pool.js";
import { collect, completed, functionAgent, newDb, sandboxed } from "./support/agents.js";
import { databaseUrl, openDatabase } from "./support/database.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";

const WIDEN_EVERY_TABLE = `
DO $$ DECLARE
  tables regclass[] := ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema());
  widened regclass;
BEGIN
  PERFORM lock_tables(VARIADIC tables);
  FOREACH widened IN ARRAY tables LOOP EXECUTE format('ALTER TABLE %s ADD added_later text', widened); END LOOP;
END $$`;

/** Does what the next release would as it starts. */
async function migrateFurther({ schema }, oldestVersion) {
  const pool = new Pool(new DbEndpoint({ connectionString: databaseUrl() }), schema, 1);
  onTestFinished(() => pool.close());
  const { version } = await migrate(pool, schema, [...MIGRATIONS, { sql: WIDEN_EVERY_TABLE, oldestVersion }]);
  expect(version).toBe(SCHEMA_VERSION + 1);
}

const echo = async ({ prompt }) => ({ content: prompt });
const refusal = { code: "schema_incompatible", message: expect.stringContaining("Upgrade turnhold") };

describeLocal("under a newer schema that admits it", () => {
  test("a replica commits the turn that it is in, and submits, claims and commits the next", async () => {
    const script = async ({ prompt, toolResults }) => {
      if (prompt.includes("2") && toolResults.length === 1) await migrateFurther(db, SCHEMA_VERSION);
    };
    const { db, turn } = await sandboxed("claude", localSandbox(), { script });
    await turn("$ echo 1 >> log");
    await turn("$ echo 2 >> log");
    expect((await turn("$ xargs < log")).tools[0].result.trim()).toBe("1 2");
    expect(await db.sql("SELECT version FROM turnhold")).toEqual([{ version: SCHEMA_VERSION + 1 }]);
  });
});

test("a replica starts on a newer schema that admits it, is ready, and leaves the version alone", async () => {
  const { schema, namespace } = await openDatabase();
  await migrateFurther({ schema }, SCHEMA_VERSION);
  const db = newDb({ schema });
  completed(await functionAgent({ db }, echo).run("go"));
  expect(await schemaIs(await db.open(), { version: SCHEMA_VERSION, namespace })).toBe(true);
  expect(await db.sql("SELECT version FROM turnhold")).toEqual([{ version: SCHEMA_VERSION + 1 }]);
});

test("under a newer schema that does not admit it, a replica cannot start, submit or claim", async () => {
  const db = newDb();
  const agent = functionAgent({ db }, echo);
  const { runId } = await agent.submit("waits");
  await migrateFurther(db, SCHEMA_VERSION + 1);
  await expect(openDatabase(db.schema)).rejects.toMatchObject(refusal);
  await expect(agent.submit("go")).rejects.toMatchObject(refusal);
  await expect(collect(agent.resume(runId))).rejects.toMatchObject(refusal);
  expect(await agent.getRun(runId)).toMatchObject({ status: "PENDING" });
});

test("release 0.1.0, which knows version 4 and states none on its connections, can neither submit nor claim", async () => {
  const db = newDb();
  await functionAgent({ db }, echo).submit("waits");
  const old = new pg.Client({ connectionString: databaseUrl(), options: `-c search_path=${db.schema}` });
  await old.connect();
  onTestFinished(() => old.end());
  for (const statement of [
    "SELECT admit_run('s', NULL, 4, 0, 0, 0)",
    "UPDATE runs SET status = 'RUNNING', claimed_at = now()",
  ])
    await expect(old.query(statement)).rejects.toMatchObject({ code: "TH001" });
});

test("a run that needs a newer release is left waiting, and others are claimed", async () => {
  const db = newDb();
  const agent = functionAgent({ db }, echo);
  const { runId } = await agent.submit("new");
  await db.sql("UPDATE runs SET needs_version = $1", [SCHEMA_VERSION + 1]);
  const waiting = collect(agent.resume(runId));
  completed(await agent.run("known"));
  completed(await agent.run("known too"));
  expect(await agent.getRun(runId)).toMatchObject({ status: "PENDING", attempts: 0 });
  await db.sql("UPDATE runs SET needs_version = $1", [SCHEMA_VERSION]);
  await waiting;
  expect(completed(await agent.getRun(runId))).toMatchObject({ attempts: 1 });
});

test("a prepared statement whose result a migration has changed fails as an outage, and is prepared again", async () => {
  const db = await openDatabase();
  const read = () => db.query("SELECT * FROM turnhold WHERE version > $1", [0]);
  await read();
  await migrateFurther(db, SCHEMA_VERSION);
  await expect(read()).rejects.toMatchObject({ code: "database_unavailable" });
  expect(await read()).toMatchObject([{ added_later: null }]);
});
