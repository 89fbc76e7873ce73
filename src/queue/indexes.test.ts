import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, completed, functionAgent, newDb } from "../../test/support/agents.js";

const HISTORY = `
INSERT INTO sessions (id, component_type, component_id, user_id, last_seq)
  SELECT 'old' || n, 'agent', 'old', 'user' || n, 1 FROM generate_series(1, 5000) n;
INSERT INTO lanes (session_id, shared, component, waiting) SELECT id, true, 'agent/old', 0 FROM sessions;
INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, keeps_events, finished_at, idempotency)
  SELECT gen_random_uuid(), session_id, id, 1, 'COMPLETED', '{}', '{}', false, now(), uuid_send(id) FROM lanes;
INSERT INTO events (run_id, index, body) SELECT id, 0, '{}' FROM runs;
ANALYZE sessions, lanes, runs, events`;

test("no statement of a turn reads a whole table that grows with the history", async () => {
  const db = newDb();
  await db.sql(HISTORY);
  const spy = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => spy.mockRestore());
  const agent = functionAgent({ db }, async ({ emit }) => {
    await emit({ type: "text", text: "Hello" });
    return { content: "Hello" };
  });
  const options = { sessionId: "s", userId: "ada", idempotencyKey: "key" };
  const { runId } = completed(await agent.run("go", options));
  await agent.run("go", options);
  await collect(agent.resume(runId));
  await agent.cancel((await agent.submit("later", { sessionId: "s", userId: "ada" })).runId);
  const statements = new Map(spy.mock.calls.flatMap(([{ text, values }]) => (values?.length ? [[text, values]] : [])));

  async function scans() {
    const found = [];
    for (const [text, values] of statements) {
      const plan = JSON.stringify(await db.sql(`EXPLAIN ${text}`, values));
      for (const [, table] of plan.matchAll(/Seq Scan on (sessions|lanes|runs|events)\b/g)) found.push({ table, text });
    }
    return found;
  }
  expect(await scans()).toEqual([]);
  await db.sql("DROP INDEX lanes_ready");
  expect(await scans()).toContainEqual({ table: "lanes", text: expect.stringContaining("SKIP LOCKED") });
});
