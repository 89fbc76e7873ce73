import { expect, test } from "vitest";
import { collect, completed, eventually, functionAgent, gate } from "../../test/support/agents.js";
import { echo, held, replica } from "../../test/support/served-agent.js";
import { TurnholdError } from "../core/errors.js";

test("submit returns at once; a server on another replica is woken and runs it; resume replays from any index", async () => {
  const server = await replica(async ({ emit }) => {
    for (const text of "abc") await emit({ type: "text", text });
    return { content: "abc" };
  });
  const client = await replica(() => Promise.reject(new Error("not here")), { schema: server.schema, serve: false });
  const run = await client.agent.submit("go", { userId: "ann", metadata: { n: 1 } });
  expect(run).toMatchObject({ status: "PENDING", sessionSeq: 1, userId: "ann", input: "go", metadata: { n: 1 } });
  completed(await client.ended(run));
  const all = await collect(client.agent.resume(run.runId));
  expect(all.map(({ index }) => index)).toEqual([0, 1, 2, 3, 4]);
  for (const lastEventIndex of [-1, 0, 1, 2, 3, 4, 2 ** 40]) {
    expect(await collect(client.agent.resume(run.runId, { lastEventIndex }))).toEqual(all.slice(lastEventIndex + 1));
  }
});

test("with no server, a submitted run waits until someone resumes it; leaving or closing then does not cancel it", async () => {
  const { agent, db, schema } = await replica(echo, { serve: false });
  const [first, second] = [
    await agent.submit("one", { sessionId: "s" }),
    await agent.submit("two", { sessionId: "s" }),
  ];
  expect(second).toMatchObject({ sessionSeq: 2, waitingOn: first.runId });
  expect(await agent.getRun(second.runId)).toEqual(second);

  const stop = new AbortController();
  const [left, closed] = [stop.signal, undefined].map((signal) =>
    collect(agent.resume(second.runId, { signal })).catch((error) => error),
  );
  await agent.getRun(first.runId);
  stop.abort();
  expect(await left).toMatchObject({ name: "AbortError" });
  await db.close();
  expect(await closed).toMatchObject({ code: "closed" });

  const later = await replica(echo, { schema, serve: false });
  for (const { runId, input } of [first, second])
    expect((await collect(later.agent.resume(runId))).at(-1)).toMatchObject({ content: input });
});

test("waiting runs spend no attempt and no slot, and a full replica wakes when a slot is released", async () => {
  const { work, started, release } = held();
  const { agent, ended } = await replica(work, { queue: { maxConcurrency: 2 } });
  const runs = [];
  for (const name of ["a1", "a2", "a3", "b1", "c1"]) runs.push(await agent.submit(name, { sessionId: name[0] }));
  await started("a1", "b1");
  expect(await agent.getRun(runs[2].runId)).toMatchObject({ status: "PENDING", attempts: 0, waitingOn: runs[0].runId });
  release("b1");
  await started("a1", "b1", "c1");
  release("a1");
  await started("a1", "a2", "b1", "c1");
  expect((await ended(runs[0])).attempts).toBe(1);
});

test("maxRunningPerUser holds over all replicas, and lets other users past", async () => {
  const { work, started, release } = held();
  const queue = { maxRunningPerUser: 2 };
  const { agent, schema, db } = await replica(work, { queue });
  await replica(work, { queue, schema });
  for (const name of ["ann1", "ann2", "ann3", "ann4", "bob1"]) await agent.submit(name, { userId: name.slice(0, 3) });
  await started("ann1", "ann2", "bob1");
  expect(await db.sql("SELECT FROM runs WHERE status = 'RUNNING'")).toHaveLength(3);
  release("ann1");
  await started("ann1", "ann2", "ann3", "bob1");
});

test("a run is left to the replica with its warm computer for headStartSeconds, and no longer", async () => {
  const { agent, db, ended } = await replica(echo, { queue: { headStartSeconds: 600, pollSeconds: 0.05 } });
  completed(await ended(await agent.submit("one", { sessionId: "s" })));
  await db.sql("UPDATE lanes SET preferred_owner = gen_random_uuid(), preferred_until = now() + interval '1 hour'");
  const left = await agent.submit("two", { sessionId: "s" });
  completed(await ended(await agent.submit("later")));
  expect(await agent.getRun(left.runId)).toMatchObject({ status: "PENDING" });
  await db.sql("UPDATE lanes SET ready_at = ready_at - interval '600 s'");
  completed(await ended(left));
});

test("a run that a claim skipped, since a submission had locked its lane, is claimed without a poll", async () => {
  const { agent, db, service, ended } = await replica(echo, { serve: false, queue: { headStartSeconds: 3600 } });
  const first = await agent.submit("first", { sessionId: "s" });
  const other = await agent.submit("other");
  let second: Promise<unknown>;
  await (await db.open()).transaction(async (tx) => {
    await tx.query("SELECT FROM lanes WHERE session_id = 's' FOR NO KEY UPDATE");
    await service.start();
    // Asked within the transaction, or Postgres would end it as idle.
    await eventually(async () =>
      expect(await tx.query("SELECT status FROM runs WHERE id = $1", [other.runId])).toEqual([{ status: "COMPLETED" }]),
    );
    second = agent.submit("second", { sessionId: "s" });
  });
  completed(await ended(first));
  completed(await ended(await second));
});

test("a run that only lacks a slot is not failed as unclaimed", async () => {
  const { work, started, release } = held();
  // The short retention makes the upkeep frequent. A claim skips a lane that the upkeep has locked, and so needs the poll.
  const queue = { maxConcurrency: 1, unclaimedSeconds: 600, retentionSeconds: 0.25, pollSeconds: 0.05 };
  const { agent, db, ended } = await replica(work, { queue });
  await agent.submit("a");
  const [waiting, foreign] = [await agent.submit("b"), await functionAgent({ db, id: "unserved" }, echo).submit("c")];
  const wanted = "SELECT FROM lanes WHERE head_run_id = $1 AND wanted_at IS NOT NULL";
  await eventually(async () => expect(await db.sql(wanted, [waiting.runId])).toHaveLength(1));
  await db.sql("UPDATE lanes SET ready_at = now() - interval '1 hour' WHERE owner IS NULL");
  expect((await ended(foreign)).error.code).toBe("run_unclaimed");
  release("a");
  await started("a", "b");
  release("b");
  completed(await ended(waiting));
});

test("maxAttempts retries a failure after a delay, and the run keeps its place", async () => {
  const order = [];
  const work = async ({ prompt }) => {
    if (order.push(prompt) < 3) throw new TurnholdError("model_unavailable", "later");
    return { content: prompt };
  };
  const { agent, ended } = await replica(work, {
    queue: { maxAttempts: 3, retryDelaySeconds: 0.05, pollSeconds: 0.02 },
  });
  const runs = await Promise.all(["a", "b"].map((prompt) => agent.submit(prompt, { sessionId: "s" })));
  expect((await Promise.all(runs.map(ended))).map((run) => completed(run).attempts)).toEqual([3, 1]);
  expect(order).toEqual(["a", "a", "a", "b"]);
});

test("draining lets turns finish, fails those that outlast it, and leaves waiting runs to other replicas", async () => {
  const { work, started, release } = held();
  const { agent, service, db, schema, ended } = await replica(work, { queue: { stopTimeoutSeconds: 2 } });
  const runs = [
    await agent.submit("quick", { sessionId: "s" }),
    await agent.submit("slow"),
    await agent.submit("next", { sessionId: "s" }),
  ];
  await started("quick", "slow");
  const draining = service.drain();
  release("quick");
  await draining;
  expect(await db.sql("SELECT status FROM runs ORDER BY created_at")).toEqual(
    ["COMPLETED", "ERROR", "PENDING"].map((status) => ({ status })),
  );
  expect((await ended(runs[1])).error).toMatchObject({
    code: "lease_lost",
    message: expect.stringContaining("was stopped"),
  });
  await replica(echo, { schema });
  completed(await ended(runs[2]));
});

test("a run that is claimed just as a drain begins is left, untouched, to another replica", async () => {
  const { agent, service, queue, db, schema, ended } = await replica(held().work, {
    serve: false,
    queue: { stopTimeoutSeconds: 0 },
  });
  const run = await agent.submit("late");
  const [sent, arrived] = [gate(), gate()];
  const { forTurns } = queue.db;
  const query = forTurns.query.bind(forTurns);
  forTurns.query = async (text, ...rest) => {
    if (text.includes("WITH due AS")) await (sent.open() ?? arrived.opened);
    return query(text, ...rest);
  };
  await service.start();
  await sent.opened;
  const draining = service.drain();
  arrived.open();
  await draining;
  expect(await db.sql("SELECT status, attempt FROM runs")).toEqual([{ status: "PENDING", attempt: 0 }]);
  expect((await agent.getRun(run.runId)).waitingFor).toBeUndefined();
  await replica(echo, { schema });
  expect(await ended(run)).toMatchObject({ status: "COMPLETED", content: "late" });
});
