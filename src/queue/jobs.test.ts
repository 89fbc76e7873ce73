import { expect, test } from "vitest";
import { collect, eventually, functionAgent } from "../../test/support/agents.js";
import { echo, replica } from "../../test/support/served-agent.js";
import { findJob, findJobs, jobReader, jobStats } from "./jobs.js";

test("after the retention, the job, the key and the events are gone, and the run is not", async () => {
  const { agent, db, queue } = await replica(echo, { queue: { retentionSeconds: 0.1 } });
  const keeper = functionAgent({ db, id: "keeper", storeEvents: true }, echo);
  const [kept, run] = [await keeper.run("go"), await agent.run("go", { idempotencyKey: "k" })];
  await eventually(async () => expect((await jobStats(queue.db)).counts).toEqual({}));
  expect(await findJob(queue.db, run.runId)).toBeUndefined();
  await expect(collect(agent.resume(run.runId))).rejects.toMatchObject({ code: "stream_expired" });
  expect(await agent.getRun(run.runId)).toEqual(run);
  expect(await collect(keeper.resume(kept.runId))).toEqual(kept.events);
  expect((await agent.submit("something else", { idempotencyKey: "k" })).runId).not.toBe(run.runId);
});

test("a requeue makes a new run at the back, and only of a failed or cancelled one", async () => {
  let broken = true;
  const { agent, queue, ended } = await replica(async (turn) =>
    broken ? Promise.reject(new Error("no")) : echo(turn),
  );
  const failed = await agent.run("go", { sessionId: "s", idempotencyKey: "k", metadata: { a: 1 } });
  broken = false;
  await expect(queue.requeue(failed.runId)).rejects.toMatchObject({ code: "run_busy" });
  const again = await ended({ runId: await queue.requeue(failed.runId, { force: true }) });
  expect(again).toMatchObject({
    status: "COMPLETED",
    sessionId: "s",
    sessionSeq: 2,
    requeuedFrom: failed.runId,
    metadata: { a: 1 },
  });
  await expect(queue.requeue(again.runId)).rejects.toMatchObject({ code: "invalid_request" });
  const { found, total } = await findJobs(queue.db, { statuses: ["ERROR"], limit: 9, offset: 0 });
  expect({ total, jobs: await jobReader(queue.db).read(found.map(({ id }) => id)) }).toMatchObject({
    total: 1,
    jobs: [{ runId: failed.runId, idempotencyKey: "k", error: { code: "harness_failed" } }],
  });
});
