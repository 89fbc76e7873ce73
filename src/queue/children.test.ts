import { expect, test } from "vitest";
import { collect, completed, eventually, gate, newDb } from "../../test/support/agents.js";
import { answerAll, flow, member, outlineOf, serving } from "../../test/support/children.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { Service } from "../compose/service.js";
import { wakeParents } from "./intervene.js";

/** The agent, two workflows down. */
const nested = (agent, options?) =>
  flow([{ name: "outer", run: flow([{ name: "inner", run: agent }], { id: "middle" }) }], options);
const statuses = async (db) => (await db.sql("SELECT status FROM runs ORDER BY created_at")).map((it) => it.status);

test("nothing starves at one slot and one run for the user, a full queue fails no child, and children go first", async () => {
  const coder = member("coder");
  const workflow = nested(coder);
  const limits = { maxConcurrency: 1, maxRunningPerUser: 1, maxQueueDepth: 4, pollSeconds: 3600 };
  const db = newDb({ queue: limits });
  const service = new Service({ db, workflows: [workflow] });
  const runs = [];
  for (const message of ["hold", "b", "c", "d"]) runs.push(await workflow.submit(message, { userId: "ann" }));
  await service.start();
  await coder.held;
  expect(await db.sql("SELECT FROM runs WHERE status = 'PENDING' AND parent_run_id IS NULL")).toHaveLength(3);
  await workflow.submit("fills the queue", { userId: "ann" });
  coder.release();
  const queue = await service.queue();
  for (const { runId, input } of runs)
    expect(completed(await queue.watch.wait(runId, new AbortController().signal)).content).toBe(`coder(${input})`);
});

test("a child runs with its parent's own member, though a server serves another of that id", async () => {
  const [own, namesake] = [member("coder"), member("coder")];
  const db = newDb();
  await new Service({ db: newDb({ schema: db.schema }), agents: [namesake] }).start();
  const events = await collect(nested(own, { db }).stream("go"));
  expect([own.turns.length, namesake.turns.length]).toEqual([1, 0]);
  const last = events.findLast(({ name }) => name === "coder");
  expect(last).toMatchObject({
    depth: 2,
    step: { id: "inner", workflowId: "middle" },
    event: { content: "coder(go)" },
  });
  expect(last.event.createdAt).toBeInstanceOf(Date);
  // Its session is an ordinary one between the workflow's runs.
  completed(await namesake.run("follow-up", { sessionId: last.event.sessionId }));
});

test("a parent that is lost and taken up elsewhere finds its child again, and repeats none of its events", async () => {
  const [first, second] = [member("coder"), member("coder")];
  const steps = (agent) => [
    { name: "prepare", run: () => {} },
    { name: "write", run: agent },
  ];
  const workflow = flow(steps(first));
  const a = await serving(workflow, { stopTimeoutSeconds: 0, maxConcurrency: 1, leaseSeconds: 600 });
  const run = await workflow.submit("hold");
  await eventually(async () =>
    expect(await a.db.sql("SELECT FROM events WHERE run_id = $1", [run.runId])).toHaveLength(6),
  );
  const b = await serving(flow(steps(second)), { schema: a.db.schema });
  // The child fills the first replica, so it is the second that takes the parent over.
  await a.db.sql("UPDATE lanes SET ready_at = now() WHERE head_run_id = $1", [run.runId]);
  await eventually(async () => expect(await workflow.getRun(run.runId)).toMatchObject({ attempts: 2 }));
  first.release();
  expect(completed(await b.rested(run))).toMatchObject({ content: "coder(hold)", usage: { inputTokens: 3 } });
  expect([first.turns.length, second.turns.length]).toEqual([1, 0]);
  const events = await collect(workflow.resume(run.runId));
  expect(events.map(({ index }) => index)).toEqual([...events.keys()]);
  expect(outlineOf(events).slice(3)).toEqual([
    ...["StepStarted write", "coder.RunStarted", "coder.RunContent", "RunRetried", "coder.RunCompleted"],
    ...["StepCompleted write", "RunCompleted"],
  ]);
});

test("children's pauses pause every ancestor, take no slot, and each answer reaches the one that asked", async () => {
  const build = (db) => {
    const [a, b] = [member("a"), member("b")];
    const parallel = [
      { name: "deep", run: flow([{ name: "inner", run: a }], { id: "middle" }) },
      { name: "near", run: b },
      { name: "behind", run: b, input: "later" },
      { name: "own", approval: "Sure?" },
    ];
    return { b, workflow: flow([{ name: "all", parallel }], { db }) };
  };
  const db = newDb({ queue: { maxConcurrency: 1, maxRunningPerUser: 1 } });
  const [here, there] = [build(db), build(newDb({ schema: db.schema }))];
  const paused = await here.workflow.run("ask", { userId: "ann" });
  const calls = Object.fromEntries(paused.pendingApprovals.map((call) => [call.step.id, call]));
  expect(calls).toMatchObject({
    inner: { askedBy: { componentId: "a" } },
    "all/near": { args: { by: "b" } },
    "all/own": {},
  });
  expect(new Set(Object.values(calls).map(({ id }) => id)).size).toBe(3);
  completed(await member("other", { db }).run("not held up", { userId: "ann" }));

  const direct = here.b.continue(calls["all/near"].askedBy.runId, [{ callId: "call", approved: true }]);
  await expect(direct).rejects.toMatchObject({ code: "run_busy", message: expect.stringContaining(paused.runId) });
  const answers = Object.entries(calls).map(([step, { id }]) => ({ callId: id, approved: step !== "all/near" }));
  await expect(there.workflow.continue(paused.runId, answers.slice(1))).rejects.toMatchObject({
    code: "invalid_request",
  });
  const { content } = completed(await there.workflow.continue(paused.runId, answers));
  expect(content.split(/\n\n/).filter((line) => !line.startsWith("#"))).toEqual([
    "a:true",
    "b:false",
    "b(later)",
    "ask",
  ]);
});

test("an answer that is sent twice fits no later question, of a child's or of the parent's own", async () => {
  const loop = [
    { name: "gate", run: flow([{ name: "ok", approval: "Inner?" }], { id: "gate" }) },
    { name: "deploy", run: member("coder"), input: "ask" },
  ];
  const steps = [
    { name: "rounds", loop, maxIterations: 2 },
    { name: "ok", approval: "Outer?" },
  ];
  const workflow = flow(steps, { db: newDb() });
  const sent = [];
  let run = await workflow.run("go");
  while (run.status === "PAUSED") {
    for (const earlier of sent)
      await expect(workflow.continue(run.runId, earlier)).rejects.toMatchObject({ code: "invalid_request" });
    sent.push(answerAll(run));
    run = await workflow.continue(run.runId, sent.at(-1));
  }
  expect([run.status, sent.length, sent.at(-1)[0].callId]).toEqual(["COMPLETED", 5, "ok"]);
});

test.each([
  ["running", "hold", "EXECUTING"],
  ["paused", "ask", "PAUSED"],
])("a cancel reaches the %s descendants, and keeps what they have used", async (_, message, cancellationStage) => {
  const coder = member("coder");
  const workflow = nested(coder);
  const { db, rested } = await serving(workflow);
  const run = await workflow.submit(message);
  await (message === "hold" ? coder.held : rested(run));
  const cancelled = await nested(member("coder"), { db: newDb({ schema: db.schema }) }).cancel(run.runId);
  expect(cancelled).toMatchObject({ cancellationStage, usage: { inputTokens: 3 } });
  expect(await statuses(db)).toEqual(["CANCELLED", "CANCELLED", "CANCELLED"]);
  await coder.stopped;
});

test(
  "a parent that is lost for good leaves no child running, and a finished child stays finished",
  ALL_ONLY,
  async () => {
    const [done, slow, entered] = [member("done"), member("slow"), gate()];
    const parallel = [
      { name: "slow", run: slow, input: "hold" },
      { name: "effect", run: () => slow.held.then(entered.open).then(() => slow.stopped) },
    ];
    const workflow = flow([
      { name: "done", run: done },
      { name: "both", parallel },
    ]);
    const { db, rested } = await serving(workflow);
    const run = await workflow.submit("go");
    await entered.opened;
    await serving(flow([{ name: "unused", run() {} }]), { schema: db.schema });
    // Until it is taken over: a renewal may come in between.
    const [{ fence }] = await db.sql("SELECT fence FROM lanes WHERE head_run_id = $1", [run.runId]);
    const lapse =
      "UPDATE lanes SET ready_at = least(ready_at, now()) WHERE head_run_id = $1 AND fence = $2 RETURNING id";
    await eventually(async () => expect(await db.sql(lapse, [run.runId, fence])).toEqual([]));
    expect((await rested(run)).error.code).toBe("lease_lost");
    expect(await statuses(db)).toEqual(["ERROR", "COMPLETED", "CANCELLED"]);
    await slow.stopped;
  },
);

test.each(["approval_expired", "approval_lost"])(
  "a child's live pause that ends in %s fails its ancestors",
  async (code) => {
    const workflow = nested(member("coder"));
    const { db, queue, rested } = await serving(workflow, { livePauseSeconds: code === "approval_expired" ? 1 : 3600 });
    const run = await workflow.submit("ask");
    if (code === "approval_lost") {
      await rested(run);
      await db.sql("UPDATE lanes SET ready_at = now() - interval '1 s' WHERE owner IS NOT NULL");
      await wakeParents(queue.db);
    }
    await eventually(async () => expect((await workflow.getRun(run.runId)).error.message).toContain(code));
    expect(await statuses(db)).toEqual(["ERROR", "ERROR", "ERROR"]);
  },
);

test("a drain lets a parent go on to its next child", async () => {
  const coder = member("coder");
  const workflow = flow([
    { name: "one", run: coder },
    { name: "two", run: coder, input: "next" },
  ]);
  const { service, db } = await serving(workflow);
  await workflow.submit("hold");
  await coder.held;
  const draining = service.drain();
  coder.release();
  await draining;
  expect(await statuses(db)).toEqual(["COMPLETED", "COMPLETED", "COMPLETED"]);
});

test("child sessions belong to the parent's user, and go with the parent's session and not before", async () => {
  const coder = member("coder");
  const workflow = nested(coder);
  const { db } = await serving(workflow);
  await workflow.submit("hold", { sessionId: "s", userId: "ann" });
  await coder.held;
  const { sessionId } = coder.turns[0];
  await expect(coder.submit("mine", { sessionId, userId: "bob" })).rejects.toMatchObject({ code: "session_not_found" });
  await expect(coder.deleteSessions({ sessionId })).rejects.toMatchObject({ code: "invalid_request" });
  expect(await coder.deleteSessions({ userId: "ann" })).toBe(0);
  expect(await workflow.deleteSessions({ sessionId: "s" })).toBe(1);
  await coder.stopped;
  expect(await db.sql("SELECT FROM sessions UNION ALL SELECT FROM runs UNION ALL SELECT FROM events")).toEqual([]);
});

test("with queuePerSession off, a session's workflow runs go side by side, and its member's in turn", async () => {
  const coder = member("coder");
  const workflow = flow(
    [
      { name: "ok", approval: "Go?" },
      { name: "write", run: coder },
    ],
    { db: newDb({ queue: { queuePerSession: false } }) },
  );
  const paused = await Promise.all(["a", "b"].map((message) => workflow.run(message, { sessionId: "s" })));
  const runs = await Promise.all(paused.map((run) => workflow.continue(run.runId, answerAll(run))));
  expect(runs.map((run) => completed(run).children[0].sessionSeq).sort()).toEqual([1, 2]);
});

test("cancels and deletions that race a family's every move never deadlock, and leave no run open", async () => {
  const workflow = nested(member("coder"));
  const { db, queue } = await serving(workflow);
  // Each is stopped at another of its events.
  const stopAt = async (_, n) => {
    const run = await workflow.submit("go");
    for await (const { index } of queue.watch.follow(run)) if (index === n % 10) break;
    if (n < 10) return workflow.cancel(run.runId);
    expect(await workflow.deleteSessions({ sessionId: run.sessionId })).toBe(1);
  };
  const runs = (await Promise.all(Array.from({ length: 20 }, stopAt))).slice(0, 10);
  expect(runs.filter(({ status }) => status !== "CANCELLED" && status !== "COMPLETED")).toEqual([]);
  expect(await db.sql("SELECT FROM runs WHERE finished_at IS NULL OR status = 'ERROR'")).toEqual([]);
  expect(await db.sql("SELECT FROM sessions WHERE parent_id IS NULL")).toHaveLength(10);
});
