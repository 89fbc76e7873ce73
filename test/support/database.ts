import { randomBytes } from "node:crypto";
import { onTestFinished } from "vitest";
import { Database } from "../../src/db/database.js";

/** The URL of the real Postgres that the test run started. */
export function databaseUrl() {
  const url = process.env.TURNHOLD_TEST_DATABASE_URL;
  if (!url) throw new Error("No test database. Run the tests with: npm test");
  return url;
}

export const newSchemaName = () => `test_${randomBytes(8).toString("hex")}`;

/** Opens a schema of the test's own, or another replica of the one named. */
export async function openDatabase(schema = newSchemaName()) {
  const db = await Database.open({ connectionString: databaseUrl() }, schema, 10);
  onTestFinished(() => db.close().catch(() => {}));
  return Object.assign(db, { schema });
}

/** An empty database, for a program that takes a URL but no schema. */
export async function newDatabaseUrl() {
  const url = new URL(databaseUrl());
  url.pathname = newSchemaName();
  await (await openDatabase()).query(`CREATE DATABASE ${url.pathname.slice(1)}`);
  return url.href;
}
