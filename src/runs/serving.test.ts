import { describe, expect, test } from "vitest";
import { collect, completed, eventually, functionAgent, gate, newDb, untilAborted } from "../../test/support/agents.js";
import { Service } from "../components/service.js";
import { TurnholdError } from "../protocol/errors.js";
import { continueRun } from "./intervene.js";
import { Queue } from "./queue.js";
import { createSession, findSession, listSessions, updateSession } from "./sessions.js";
import { findTicket, listTickets, ticketStats } from "./tickets.js";

const echo = async ({ prompt }) => ({ content: prompt });
const forever = new AbortController().signal;
/** So long that a test which passes has not leant on the poll. */
const NO_POLL = { pollSeconds: 3600 };

async function replica(work, { schema, queue, serve = true, ...options } = {}) {
  const db = newDb({ schema, queue: { ...NO_POLL, ...queue } });
  const agent = functionAgent({ db, ...options }, work);
  const service = new Service({ agents: [agent] });
  if (serve) await service.start();
  const opened = await service.queue();
  return { db, agent, service, queue: opened, schema: db.schema, ended: ({ runId }) => opened.wait(runId, forever) };
}

/** Turns that each wait to be let go. */
function held() {
  const turns = [];
  const work = ({ prompt, signal }) => {
    const release = gate();
    turns.push({ prompt, release: () => release.open({ content: prompt }) });
    return Promise.race([release.opened, untilAborted(signal)]);
  };
  const started = (...prompts) => eventually(() => expect(turns.map(({ prompt }) => prompt).sort()).toEqual(prompts));
  return { work, started, release: (name) => turns.find(({ prompt }) => prompt === name).release() };
}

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

describe("an idempotency key", () => {
  test("gives one run, however the retries race across replicas, and makes no stray session", async () => {
    let turns = 0;
    const a = await replica(async () => ({ content: String(++turns) }));
    const b = await replica(async () => ({ content: String(++turns) }), { schema: a.schema });
    const runs = await Promise.all(
      Array.from({ length: 16 }, (_, n) =>
        (n % 2 ? a : b).agent.run("go", { idempotencyKey: "k", metadata: n % 3 ? { x: 1, y: 2 } : { y: 2, x: 1 } }),
      ),
    );
    expect(new Set(runs.map((run) => `${completed(run).runId} ${run.sessionId} ${run.content}`)).size).toBe(1);
    expect([turns, (await a.db.sql("SELECT FROM sessions")).length]).toEqual([1, 1]);
  });

  test("is refused for another request, belongs to its user, and is honoured by a full queue", async () => {
    const { agent, db } = await replica(echo, { serve: false, queue: { maxQueueDepth: 2 } });
    const options = { idempotencyKey: "🔑".repeat(256), sessionId: "s", userId: "ann" };
    const first = await agent.submit("go", options);
    const conflict = { code: "idempotency_conflict" };
    await expect(agent.submit("stop", options)).rejects.toMatchObject(conflict);
    for (const change of [
      { sessionId: "t" },
      { sessionId: undefined },
      { metadata: { a: 1 } },
      { outputSchema: { type: "object" } },
    ]) {
      await expect(agent.submit("go", { ...options, ...change })).rejects.toMatchObject(conflict);
    }
    await expect(functionAgent({ db, id: "other" }, echo).submit("go", options)).rejects.toMatchObject(conflict);
    expect((await agent.submit("go", { ...options, sessionId: "t", userId: "bob" })).runId).not.toBe(first.runId);
    await expect(agent.submit("go")).rejects.toMatchObject({ code: "queue_full" });
    expect((await agent.submit("go", options)).runId).toBe(first.runId);
  });
});

test.each([
  ["maxQueueDepth", (n) => ({ sessionId: `s${n}` }), undefined],
  ["maxQueuedPerSession", () => ({ sessionId: "s" }), { sessionId: "other" }],
  ["maxQueuedPerUser", (n) => ({ sessionId: `s${n}`, userId: "ann" }), { userId: "bob" }],
])("%s admits exactly its number in a race, and a cancel makes room", async (limit, optionsOf, unaffected) => {
  const a = await replica(echo, { serve: false, queue: { [limit]: 5 } });
  const b = await replica(echo, { serve: false, queue: { [limit]: 5 }, schema: a.schema });
  const results = await Promise.allSettled(
    Array.from({ length: 24 }, (_, n) => (n % 2 ? a : b).agent.submit("go", optionsOf(n))),
  );
  const accepted = results.flatMap(({ value }) => value ?? []);
  expect(accepted).toHaveLength(5);
  for (const { reason } of results.filter(({ reason }) => reason))
    expect(reason).toMatchObject({ code: "queue_full", message: expect.stringContaining(limit) });
  if (unaffected) await a.agent.submit("go", unaffected);
  await a.agent.cancel(accepted[2].runId);
  await a.agent.submit("go", optionsOf(99));
  await expect(a.agent.submit("go", optionsOf(100))).rejects.toMatchObject({ code: "queue_full" });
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

test("a run that only lacks a slot is not failed as unclaimed", async () => {
  const { work, started, release } = held();
  const { agent, db, ended } = await replica(work, { queue: { maxConcurrency: 1, unclaimedSeconds: 1 } });
  await agent.submit("a");
  const [waiting, foreign] = [await agent.submit("b"), await functionAgent({ db, id: "unserved" }, echo).submit("c")];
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

describe("a component that is not an external agent", () => {
  const component = { type: "workflow", id: "w" };
  async function serving(execute, settings?) {
    const queue = await Queue.of(newDb({ queue: { ...NO_POLL, ...settings } }));
    queue.worker.serve([
      { component, contained: false, policy: { strictPersistence: true, maxToolOutputBytes: 999 }, execute },
    ]);
    const submit = async (input, sessionId = "s", serial = false) =>
      (
        await queue.submit({
          runId: crypto.randomUUID(),
          sessionId,
          component,
          request: { input },
          serial,
          keepsEvents: false,
        })
      ).run;
    return { queue, submit };
  }
  const complete = (attempt) => attempt.complete({ content: "", metadata: {} }, async () => {});
  const pausingOnce = (attempt) =>
    attempt.claim.request.input === "ask" && attempt.claim.attempt === 1
      ? attempt.pause([], {}, async () => {})
      : complete(attempt);

  test("runs side by side in one session with queuePerSession off, unless it says that it cannot", async () => {
    const { work, started } = held();
    const { submit } = await serving(
      (attempt) => work({ prompt: attempt.claim.request.input, signal: attempt.signal }),
      { queuePerSession: false },
    );
    const runs = [await submit("a"), await submit("b"), await submit("c", "t", true), await submit("d", "t", true)];
    await started("a", "b", "c");
    expect(runs.map(({ waitingOn }) => waitingOn)).toEqual([undefined, undefined, undefined, runs[2].runId]);
  });

  test("holds its session while paused, but no slot and no room in the queue, and keeps its place when continued", async () => {
    const { queue, submit } = await serving(pausingOnce, { maxConcurrency: 1, maxQueueDepth: 2 });
    const asking = await submit("ask");
    expect((await collect(queue.follow(asking))).map(({ type }) => type)).toEqual(["RunStarted", "RunPaused"]);
    const backlog = [];
    for (let n = 0; n < 5; n++) backlog.push(await submit("later"));
    completed(await queue.wait((await submit("elsewhere", "t")).runId, forever));
    expect(await queue.read(backlog[0].runId)).toMatchObject({ status: "PENDING", waitingOn: asking.runId });

    await continueRun(queue.db, asking.runId, []);
    const last = completed(await queue.wait(backlog[4].runId, forever));
    expect(completed(await queue.read(asking.runId)).finishedAt <= last.startedAt).toBe(true);
    expect((await collect(queue.follow(asking))).map(({ type }) => type)).toEqual([
      "RunStarted",
      "RunPaused",
      "RunContinued",
      "RunCompleted",
    ]);
    await expect(continueRun(queue.db, asking.runId, [])).rejects.toMatchObject({ code: "run_busy" });
  });

  test("is cancelled at once while paused, which frees its session", async () => {
    const { queue, submit } = await serving(pausingOnce);
    const [asking, next] = [await submit("ask"), await submit("next")];
    expect((await queue.wait(asking.runId, forever)).status).toBe("PAUSED");
    await queue.requestCancel(asking.runId);
    expect(await queue.read(asking.runId)).toMatchObject({ status: "CANCELLED", cancellationStage: "PAUSED" });
    completed(await queue.wait(next.runId, forever));
  });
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

test("after the retention, the ticket, the key and the events are gone, and the run is not", async () => {
  const { agent, db, queue } = await replica(echo, { queue: { retentionSeconds: 0.1 } });
  const keeper = functionAgent({ db, id: "keeper", storeEvents: true }, echo);
  const [kept, run] = [await keeper.run("go"), await agent.run("go", { idempotencyKey: "k" })];
  await eventually(async () => expect((await ticketStats(queue.db)).counts).toEqual({}));
  expect(await findTicket(queue.db, run.runId)).toBeUndefined();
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
  expect(await listTickets(queue.db, { statuses: ["ERROR"], limit: 9, offset: 0 })).toMatchObject({
    total: 1,
    tickets: [{ runId: failed.runId, idempotencyKey: "k", error: { code: "harness_failed" } }],
  });
});

test("a schema that a newer turnhold has migrated refuses the next submission", async () => {
  const { agent, db } = await replica(echo);
  await db.sql("UPDATE turnhold SET version = version + 1");
  await expect(agent.submit("go")).rejects.toMatchObject({ code: "schema_incompatible" });
  expect(await db.sql("SELECT FROM sessions")).toEqual([]);
});

describe("sessions", () => {
  test("are named by their first message, found by any part of it, and keep what is not changed", async () => {
    const { agent, queue } = await replica(echo);
    await createSession(queue.db, { sessionId: "made", componentType: "agent", state: { nul: "\0" } });
    await agent.run("Fix 100%\0 of IT", { sessionId: "made" });
    await agent.run("second", { sessionId: "made" });
    await agent.run("Fix 1000 of it", { sessionId: "other" });
    expect(await createSession(queue.db, { sessionId: "made", componentType: "agent" })).toBeUndefined();
    await updateSession(queue.db, "made", { metadata: { a: 1 } });
    expect(await listSessions(queue.db, { name: "0% of it", limit: 9 })).toMatchObject({
      total: 1,
      sessions: [
        {
          sessionId: "made",
          componentId: "fn",
          name: "Fix 100%\0 of IT",
          runs: 2,
          state: { nul: "\0" },
          metadata: { a: 1 },
        },
      ],
    });
  });

  test("that are deleted on another replica stop their turn and end those who wait", async () => {
    const stopped = gate();
    const { agent, db, schema } = await replica(({ signal }) => untilAborted(signal).finally(stopped.open));
    const other = await replica(echo, { schema, serve: false });
    await other.agent.submit("bob's", { sessionId: "kept", userId: "bob" });
    const streaming = collect(agent.stream("go", { userId: "ann" }), async () =>
      expect(await other.agent.deleteSessions({ userId: "ann" })).toBe(1),
    );
    await expect(streaming).rejects.toMatchObject({ code: "run_not_found" });
    await stopped.opened;
    expect(await db.sql("SELECT DISTINCT session_id FROM runs")).toEqual([{ session_id: "kept" }]);
    expect(await functionAgent({ db, id: "stranger" }, echo).deleteSessions({ sessionId: "kept" })).toBe(0);
    await expect(agent.deleteSessions({})).rejects.toMatchObject({ code: "invalid_request" });
  });

  test("can be deleted while runs are submitted, claimed and committed, with no deadlock", async () => {
    const { agent, db } = await replica(async ({ emit }) =>
      emit({ type: "text", text: "x" }).then(() => ({ content: "" })),
    );
    let racing = true;
    const deleting = (async () => {
      while (racing) await agent.deleteSessions({ userId: "ann" });
    })();
    const submitting = Array.from({ length: 4 }, async (_, n) => {
      for (let turn = 0; turn < 40; turn++) await agent.submit("go", { sessionId: `s${n}`, userId: "ann" });
    });
    await Promise.all([Promise.all(submitting).finally(() => (racing = false)), deleting]);
    await eventually(async () =>
      expect(await db.sql("SELECT status FROM runs WHERE status <> 'COMPLETED'")).toEqual([]),
    );
  });

  test("expire when idle, but not with a run open, nor those of agents that are not served", async () => {
    const { work, started, release } = held();
    const { agent, db, queue } = await replica(work, { queue: { sessionIdleSeconds: 0.3 } });
    await functionAgent({ db, id: "unserved" }, echo).run("go", { sessionId: "foreign" });
    for (const sessionId of ["busy", "idle"]) await agent.submit(sessionId, { sessionId });
    await started("busy", "idle");
    release("idle");
    await eventually(async () => expect(await findSession(queue.db, "idle")).toBeUndefined());
    expect(await db.sql("SELECT id FROM sessions ORDER BY id")).toEqual([{ id: "busy" }, { id: "foreign" }]);
  });
});
