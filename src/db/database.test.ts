import { createServer } from "node:net";
import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { databaseUrl, newSchemaName, openDatabase } from "../../test/support/database.js";
import { listen } from "../../test/support/listen.js";
import { sparePort } from "../../test/support/spare-port.js";
import { DbEndpoint } from "./connection/endpoint.js";
import { Database } from "./database.js";
import { Pool } from "./pool.js";

const notify = (sql, payload) => sql.query("SELECT pg_notify(current_schema(), $1)", [payload]);
const eventually = (check) => vi.waitFor(check, { timeout: 60_000 });

function heardBy(db) {
  const heard = [];
  db.subscribe((payload) => heard.push(payload));
  return heard;
}

async function isAbsent(db, replicaId) {
  return (await db.query("SELECT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0)) AS absent", [replicaId]))[0]
    .absent;
}

test("a replica hears what its own schema commits, and nothing else", async () => {
  const [sender, stranger] = [await openDatabase(), await openDatabase()];
  const heard = heardBy(await openDatabase(sender.schema));
  await notify(stranger, "another schema");
  const rolledBack = sender.transaction((tx) => notify(tx, "rolled back").then(() => Promise.reject(new Error("no"))));
  await expect(rolledBack).rejects.toThrow("no");
  await sender.transaction((tx) => notify(tx, "committed"));
  await eventually(() => expect(heard).toEqual(["committed"]));
});

test("a listener whose connection is ended comes back, says so, and counts as alive again", async () => {
  const [schema, name] = [newSchemaName(), newSchemaName()];
  const db = await Database.open({ connectionString: databaseUrl(), application_name: name }, schema, 2);
  onTestFinished(() => db.close());
  const [other, heard] = [await openDatabase(schema), heardBy(db)];
  for (const round of ["first", "second"]) {
    heard.length = 0;
    await other.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", [name]);
    await eventually(() => expect(heard).toEqual([undefined]));
    await notify(other, round);
    await eventually(() => expect(heard).toEqual([undefined, round]));
    expect(await isAbsent(db, db.replicaId)).toBe(false);
  }
});

test("a closed replica is absent, refuses work, and can be closed again", async () => {
  const db = await openDatabase();
  const other = await openDatabase(db.schema);
  await Promise.all([db.close(), db.close()]);
  await eventually(async () => expect(await isAbsent(other, db.replicaId)).toBe(true));
  await expect(db.query("SELECT 1")).rejects.toMatchObject({ code: "closed" });
});

test("closing lets the queries that wait for a connection finish", async () => {
  const db = new Pool(new DbEndpoint({ connectionString: databaseUrl() }), newSchemaName(), 1);
  const queries = [1, 2, 3].map((n) => db.query("SELECT $1::int AS n", [n]));
  await db.close();
  expect(await Promise.all(queries)).toEqual([[{ n: 1 }], [{ n: 2 }], [{ n: 3 }]]);
});

test("a refused statement keeps its Postgres code, and a lost connection is database_unavailable", async () => {
  const db = await openDatabase();
  await expect(db.query("SELECT 1 / 0")).rejects.toMatchObject({ code: "22012" });
  const lost = db.transaction(async (tx) => {
    await tx.query("CREATE TABLE half ()");
    await tx.query("SELECT pg_terminate_backend(pg_backend_pid())");
  });
  await expect(lost).rejects.toMatchObject({ code: "database_unavailable" });
  expect(await db.query("SELECT to_regclass('half') AS half, 2::bigint AS n")).toEqual([{ half: null, n: 2 }]);
});

test("a transaction whose work hid a failed statement does not pass for committed", async () => {
  const db = await openDatabase();
  const hidden = db.transaction((tx) => tx.query("SELECT 1 / 0").catch(() => "done"));
  await expect(hidden).rejects.toThrow("rolled back");
});

test.for(["refuses", "hangs up", "stays silent", "is misspelt"])(
  "a server that %s gives database_unavailable, without the password",
  async (fault) => {
    const server = createServer((socket) => (fault === "hangs up" ? socket.destroy() : socket.resume()));
    const number = fault === "refuses" ? await sparePort() : await listen(server);
    const port = fault === "is misspelt" ? "port" : number;
    const connection = { connectionString: `postgres://me:hunter2@127.0.0.1:${port}/db`, connectionTimeoutMillis: 200 };
    const error = await Database.open(connection, "turnhold", 2).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "database_unavailable", message: expect.stringContaining("Check that") });
    expect(inspect(error, { depth: 10 })).not.toContain("hunter2");
  },
);
