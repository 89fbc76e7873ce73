import { expect, test } from "vitest";
import { load } from "../../test/compatibility/dump.js";
import { Release } from "../../test/compatibility/release.js";
import { newDb } from "../../test/support/agents.js";
import { held, replica } from "../../test/support/served-agent.js";
import { traffic } from "../../test/support/traffic.js";
import { mergeSessionCounts } from "./counts.js";
import { findSessions } from "./list.js";
import { createSession } from "./records.js";

const STATUSES = ["PENDING", "RUNNING", "PAUSED", "COMPLETED", "CANCELLED", "ERROR"];

/** The definition, from the runs alone. */
const TRUTH = `
SELECT id, (SELECT status FROM runs WHERE session_id = s.id ORDER BY finished_at IS NOT NULL,
  CASE WHEN finished_at IS NULL THEN seq ELSE -seq END LIMIT 1) AS status FROM sessions s WHERE parent_id IS NULL ORDER BY id`;

/** Holds every filter and its count against the runs, and gives each session's status. */
async function checked(db) {
  const truth = await db.query(TRUTH);
  for (const status of [undefined, ...STATUSES]) {
    const ids = truth.filter((session) => (status ?? session.status) === session.status).map(({ id }) => id);
    const { found } = await findSessions(db, { status, limit: 99 });
    expect(found.map(({ id }) => id).sort(), status).toEqual(ids.sort());
    expect((await findSessions(db, { status, limit: 1, offset: 99 })).total, status).toBe(ids.length);
  }
  return Object.fromEntries(truth.map(({ id, status }) => [id, status]));
}

test("filters and counts follow sessions through every change, and through a merge of the counts", async () => {
  const { work, started, release } = held();
  const fails = (turn) => (turn.prompt === "fail" ? Promise.reject(new Error("It broke")) : work(turn));
  const { agent, queue, ended } = await replica(fails);
  await createSession(queue.db, { sessionId: "empty", componentType: "agent" });
  for (const sessionId of ["failed", "mended", "deleted"]) await agent.run("fail", { sessionId });
  const mending = await agent.submit("mend", { sessionId: "mended" });
  const first = await agent.submit("first", { sessionId: "cut" });
  await started("first", "mend");
  await agent.cancel((await agent.submit("second", { sessionId: "cut" })).runId);
  expect(await checked(queue.db)).toEqual({
    empty: null,
    failed: "ERROR",
    deleted: "ERROR",
    mended: "RUNNING",
    cut: "RUNNING",
  });

  for (const name of ["first", "mend"]) release(name);
  await Promise.all([ended(first), ended(mending), agent.deleteSessions({ sessionId: "deleted" })]);
  await Promise.all([mergeSessionCounts(queue.db), mergeSessionCounts(queue.db)]);
  await mergeSessionCounts(queue.db);
  expect(await checked(queue.db)).toEqual({ empty: null, failed: "ERROR", mended: "COMPLETED", cut: "CANCELLED" });
  expect(await queue.db.query("TABLE session_counts")).toHaveLength(4);
});

test("the sessions that 0.1.0 stored are filtered and counted by their status", async () => {
  const db = await newDb({ schema: (await load(new Release("0.1.0"))).schema }).open();
  expect(Object.values(await checked(db))).toEqual(expect.arrayContaining(["COMPLETED", "PAUSED", "PENDING"]));
});

const HISTORY = `
INSERT INTO sessions (id, component_type, component_id, user_id, plain_name, last_seq, outcome, created_at, updated_at)
  SELECT n, CASE WHEN n < 30 THEN 'team' ELSE 'agent' END, CASE WHEN n < 60 THEN 'rare' ELSE 'common' END, n % 200, md5(n::text), 1,
    CASE WHEN n BETWEEN 60 AND 90 THEN 'ERROR' ELSE 'COMPLETED' END, now() + n * interval '1s', now() - n * interval '1s'
  FROM generate_series(1, 10000) n;
INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, keeps_events, finished_at)
  SELECT gen_random_uuid(), id, gen_random_uuid(), 1, outcome, '{}', '{}', false, now() FROM sessions;
ANALYZE sessions, runs`;

const rowsRead = ({ Plans = [], ...node }) =>
  Plans.reduce(
    (sum, plan) => sum + rowsRead(plan),
    node["Relation Name"] ? (node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0)) * node["Actual Loops"] : 0,
  );

test("of 10,000 sessions, no filter, order or count reads more than a few hundred rows", async () => {
  const db = await newDb().open();
  await db.query(HISTORY);
  await mergeSessionCounts(db);
  for (const query of [
    {},
    ...STATUSES.map((status) => ({ status })),
    ...["updatedAt", "name"].flatMap((sortBy) => [{ sortBy }, { sortBy, order: "asc" }]),
    { status: "ERROR", sortBy: "updatedAt" },
    { componentType: "team" },
    { componentId: "rare" },
    { componentType: "agent", componentId: "common" },
    { userId: "7", sortBy: "updatedAt" },
  ]) {
    const { statements } = await traffic(() => findSessions(db, { ...query, limit: 20 }));
    let rows = 0;
    for (const { text, values } of statements.filter(({ values }) => values)) {
      const [explained] = await db.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${text}`, values);
      rows += rowsRead(explained["QUERY PLAN"][0].Plan);
    }
    expect(rows, JSON.stringify(query)).toBeLessThan(300);
  }
});

test("Postgres takes a field out of any JSON, and replaces one, without changing a character of the rest", async () => {
  const db = newDb();
  const pieces = ["\0", "\ud800", "\\", "/", "u", "u0000", '"', "é"];
  const odd = pieces.flatMap((a) => pieces.flatMap((b) => pieces.map((c) => a + b + c)));
  const doc = JSON.stringify({ odd, keys: { "\0": 1 }, gone: 1, old: 1 });
  const changes = JSON.stringify({ gone: null, old: { odd } });
  expect(await db.sql("SELECT json_field($1, 'odd') AS field, json_with($1, $2) AS changed", [doc, changes])).toEqual([
    { field: odd, changed: { odd, keys: { "\0": 1 }, old: { odd } } },
  ]);
});
