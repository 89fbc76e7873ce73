import { expect, test } from "vitest";
import { completed, eventually, functionAgent, gate, newDb } from "../../test/support/agents.js";

const BEHIND_ME = `
WITH RECURSIVE behind (pid) AS (
  SELECT pg_backend_pid() UNION SELECT l.pid FROM pg_locks l, behind WHERE NOT granted AND behind.pid = ANY (pg_blocking_pids(l.pid))
) SELECT count(*) - 1 AS count FROM behind`;

test("a commit that waited for its session does not hand the lane to a run that was cancelled meanwhile", async () => {
  const db = newDb();
  const [started, mayEnd] = [gate(), gate()];
  const agent = functionAgent({ db }, async ({ prompt }) => {
    started.open();
    await mayEnd.opened;
    return { content: prompt };
  });
  const first = agent.run("first", { sessionId: "s" });
  await started.opened;
  const { runId } = await agent.submit("second", { sessionId: "s" });

  let cancelling: Promise<unknown>;
  await (await db.open()).transaction(async (tx) => {
    const untilWaiting = (count) => eventually(async () => expect(await tx.query(BEHIND_ME)).toEqual([{ count }]));
    await tx.query("SELECT FROM sessions FOR NO KEY UPDATE");
    cancelling = agent.cancel(runId);
    await untilWaiting(1);
    mayEnd.open();
    await untilWaiting(2);
  });

  completed(await first);
  expect(await cancelling).toMatchObject({ status: "CANCELLED" });
  expect(await db.sql("SELECT head_run_id, waiting FROM lanes")).toEqual([{ head_run_id: null, waiting: 0 }]);
});
