import { expect, test } from "vitest";
import { claim } from "../src/queue/claim.js";
import { end, lockRun, PLACE } from "../src/queue/finish.js";
import { completed, eventually } from "./support/agents.js";
import { startApi } from "./support/http.js";
import { ending, line, PLAIN_CAPTURE, withScriptedGuest } from "./support/scripted-guest.js";
import { ALL_ONLY } from "./support/tiers.js";

test("a paused session's full backlog refuses nobody else, and a claim reads none of it", async () => {
  const queue = { maxQueueDepth: 2, maxQueuedPerSession: 100 };
  const { agent, db, runWith, turn } = await withScriptedGuest({ requireApproval: true, queue });
  const deferred = { id: "a", name: "deploy", args: {} };
  await runWith({ turn: ({ ask }) => ask("decide", deferred).then(() => line(ending({ deferred }))) });
  for (let n = 0; n < 100; n++) await agent.submit("later", { sessionId: "s1" });
  await expect(agent.submit("later", { sessionId: "s1" })).rejects.toMatchObject({ code: "queue_full" });
  await turn("go", { sessionId: "s2" });

  const database = await db.open();
  const interest = { components: ["agent/coder"], runIds: [], sessions: [], uncontained: [] };
  const rowsRead =
    "SELECT seq_tup_read + idx_tup_fetch AS n FROM pg_stat_xact_all_tables WHERE relid = 'runs'::regclass";
  await agent.submit("go", { sessionId: "s3" });
  await database.transaction(async (tx) => {
    // A table this small would be read whole, whatever the query.
    await tx.query("SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off");
    const [before] = await tx.query(rowsRead);
    const claimed = await claim({ ...tx, replicaId: database.replicaId }, interest, db.queueSettings, 10);
    expect(claimed).toMatchObject([{ sessionId: "s3" }]);
    expect((await tx.query(rowsRead))[0].n - before.n).toBeLessThan(10);
  });
});

test("a computer that is slow to start keeps the run's lease", ALL_ONLY, async () => {
  const { db, runWith } = await withScriptedGuest({ queue: { leaseSeconds: 4 } });
  const renewed = "SELECT FROM lanes, runs WHERE now() > claimed_at + interval '4 s' AND ready_at > now()";
  const hello = async () => {
    await eventually(async () => expect(await db.sql(renewed)).toHaveLength(1));
    return line({ gatewayPort: 1 });
  };
  expect(completed(await runWith({ hello })).attempts).toBe(1);
});

test("a run that is ended by another between its turn and its commit leaves no checkpoint and no computer", async () => {
  const { db, runWith, turn, recoveryPoint, computers } = await withScriptedGuest();
  const kept = (await turn("go")).metadata.sandbox.checkpointId;
  const capture = async () => {
    await (await db.open()).transaction(async (tx) => {
      const [place] = await tx.query(`SELECT ${PLACE} FROM runs WHERE status = 'RUNNING'`);
      // Without its notice, so that only the commit can find out.
      await end(
        tx,
        { ...(await lockRun(tx, place)), leased: false },
        { error: { code: "run_unclaimed", message: "" } },
      );
    });
    return PLAIN_CAPTURE;
  };
  expect((await runWith({ capture })).error.code).toBe("run_unclaimed");
  await eventually(async () => expect([await computers(), await db.sql("SELECT FROM computers")]).toEqual([[], []]));
  expect(await recoveryPoint()).toBe(kept);
  completed(await runWith({}));
});

test("a session that was made without a user is 404 to a user, in every mode and before any job", async () => {
  const api = await startApi();
  await api.run("hello", { session_id: "s" });
  for (const stream of ["true", "false"]) {
    for (const background of ["true", "false"])
      expect((await api.run("hi", { session_id: "s", user_id: "ada", stream, background })).status).toBe(404);
  }
  expect((await api.get("/queue/jobs")).body.meta.total_count).toBe(1);
});
