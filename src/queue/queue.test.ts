import { expect, test } from "vitest";
import { collect, completed, eventually, functionAgent, gate, newDb, untilAborted } from "../../test/support/agents.js";
import { postgresProxy } from "../../test/support/postgres-proxy.js";
import { ALL_ONLY } from "../../test/support/tiers.js";

const echo = async ({ prompt }) => ({ content: prompt });
const TERMINAL = ["RunCompleted", "RunError", "RunCancelled"];

test("a session's runs execute one at a time, in the order of the calls", async () => {
  const log = [];
  const agent = functionAgent({ db: newDb() }, async ({ prompt, emit }) => {
    log.push(`+${prompt}`);
    await emit({ type: "text", text: prompt });
    await new Promise(setImmediate);
    log.push(`-${prompt}`);
    return { content: prompt };
  });
  const prompts = Array.from({ length: 20 }, (_, n) => String(n));
  (await Promise.all(prompts.map((prompt) => agent.run(prompt, { sessionId: "s" })))).forEach(completed);
  expect(log).toEqual(prompts.flatMap((prompt) => [`+${prompt}`, `-${prompt}`]));
});

test("sessions run side by side, up to maxConcurrency", async () => {
  const [full, release] = [gate(), gate()];
  let [running, most] = [0, 0];
  const db = newDb({ queue: { maxConcurrency: 3 } });
  const agent = functionAgent({ db }, async () => {
    most = Math.max(most, ++running);
    if (running === 3) full.open();
    await release.opened;
    running--;
    return { content: "" };
  });
  const runs = Array.from({ length: 8 }, () => agent.run("go"));
  await full.opened;
  await eventually(async () => expect(await db.sql("SELECT FROM runs WHERE status = 'PENDING'")).toHaveLength(5));
  release.open();
  (await Promise.all(runs)).forEach(completed);
  expect(most).toBe(3);
});

test("two replicas on one session take turns, and each runs its own", async () => {
  const first = newDb();
  let running = 0;
  const replica = (name, db) =>
    functionAgent({ db }, async ({ emit }) => {
      expect(++running).toBe(1);
      await emit({ type: "text", text: name });
      await db.sql("SELECT 1");
      running--;
      return { content: name };
    });
  const agents = { a: replica("a", first), b: replica("b", newDb({ schema: first.schema })) };
  const names = [..."abababababababab"];
  const runs = await Promise.all(names.map((name) => agents[name].run("go", { sessionId: "s" })));
  expect(runs.map((run) => completed(run).content)).toEqual(names);
});

test("a session is refused to another agent or user, and no run is stored", async () => {
  const db = newDb();
  const agent = functionAgent({ db }, echo);
  await agent.run("mine", { sessionId: "s", userId: "ann" });
  const refused = { code: "session_not_found" };
  await expect(agent.run("x", { sessionId: "s", userId: "bob" })).rejects.toMatchObject(refused);
  await expect(agent.run("x", { sessionId: "s" })).rejects.toMatchObject(refused);
  await expect(
    functionAgent({ db, id: "other" }, echo).run("x", { sessionId: "s", userId: "ann" }),
  ).rejects.toMatchObject(refused);
  expect(await db.sql("SELECT FROM runs")).toHaveLength(1);
});

test("events are numbered without gaps, and any character comes back intact", async () => {
  const odd = 'nul \0 half \ud800 emoji 🎉 quote " slash \\ brace {} \u2028';
  const agent = functionAgent({ db: newDb() }, async ({ prompt, emit }) => {
    for (let n = 0; n < 1000; n++) await emit({ type: "text", text: `${n}${odd}` });
    await emit({ type: "toolStarted", id: "t", name: "tool", args: { [odd]: odd } });
    await emit({ type: "toolCompleted", id: "t", result: odd, isError: false });
    return { content: prompt, nativeId: odd };
  });
  const events = await collect(agent.stream(odd, { metadata: { odd } }));
  expect(events.map(({ index }) => index)).toEqual([...events.keys()]);
  expect(events.slice(1, 1001).map(({ content }) => content)).toEqual(
    Array.from({ length: 1000 }, (_, n) => `${n}${odd}`),
  );
  expect(await agent.getRun(events[0].runId)).toMatchObject({
    input: odd,
    content: odd,
    metadata: { odd },
    tools: [{ args: { [odd]: odd }, result: odd }],
  });
});

test("cancelling from another replica stops a silent turn, and keeps its input, text and tokens", async () => {
  const db = newDb();
  const usage = { inputTokens: 5, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const agent = functionAgent({ db }, async ({ emit, signal }) => {
    await emit({ type: "usage", usage });
    await emit({ type: "text", text: "so far" });
    return untilAborted(signal);
  });
  const other = functionAgent({ db: newDb({ schema: db.schema }) }, echo);
  let cancelled: unknown;
  const events = await collect(agent.stream("my words"), async ({ type, runId }) => {
    if (type === "RunContent") cancelled = await other.cancel(runId);
  });
  expect(events.map(({ type }) => type)).toEqual(["RunStarted", "RunContent", "RunCancelled"]);
  expect(cancelled).toMatchObject({
    status: "CANCELLED",
    cancellationStage: "EXECUTING",
    input: "my words",
    content: "so far",
    usage,
  });
});

test("a waiting run that is cancelled never starts, and the one behind it does", async () => {
  const db = newDb();
  const release = gate();
  const started = [];
  const agent = functionAgent({ db }, async ({ prompt }) => {
    started.push(prompt);
    await release.opened;
    return { content: prompt };
  });
  const stop = new AbortController();
  const runs = ["a", "b", "c"].map((prompt) =>
    agent.run(prompt, { sessionId: "s", signal: prompt === "b" ? stop.signal : undefined }),
  );
  await eventually(async () => expect(await db.sql("SELECT FROM runs")).toHaveLength(3));
  stop.abort();
  expect(await runs[1]).toMatchObject({ status: "CANCELLED", cancellationStage: "PENDING", attempts: 0 });
  release.open();
  await Promise.all(runs);
  expect(started).toEqual(["a", "c"]);
});

test("a cancel that races claim and commit never deadlocks, and the run has one end", async () => {
  const db = newDb();
  const agent = functionAgent({ db }, async ({ emit }) => {
    await emit({ type: "text", text: "x" });
    return { content: "x" };
  });
  const other = newDb({ schema: db.schema });
  const canceller = functionAgent({ db: other }, echo);
  await other.migrate();
  let racing = true;
  const cancels = (async () => {
    while (racing) {
      const open = await other.sql("SELECT id FROM runs WHERE finished_at IS NULL ORDER BY random() LIMIT 2");
      await Promise.all(open.map(({ id }) => canceller.cancel(id)));
    }
  })();
  const session = async (_, n) => {
    const runs = [];
    for (let turn = 0; turn < 30; turn++) runs.push(await agent.run("go", { sessionId: `s${n}` }));
    return runs;
  };
  const runs = (await Promise.all(Array.from({ length: 6 }, session))).flat();
  racing = false;
  await cancels;

  expect(new Set(runs.map(({ status }) => status))).toEqual(new Set(["COMPLETED", "CANCELLED"]));
  const events = await db.sql("SELECT run_id, index, body->>'type' AS type FROM events ORDER BY index");
  for (const run of runs) {
    const own = events.filter(({ run_id }) => run_id === run.runId);
    expect(own.map(({ index }) => index)).toEqual([...own.keys()]);
    expect(own.filter(({ type }) => TERMINAL.includes(type))).toEqual([own.at(-1)]);
    expect(own.at(-1).type).toBe(run.status === "COMPLETED" ? "RunCompleted" : "RunCancelled");
  }
});

test("a turn that outlasts many leases keeps its run", ALL_ONLY, async () => {
  const db = newDb({ queue: { leaseSeconds: 3 } });
  const agent = functionAgent({ db }, async () => {
    await db.sql("SELECT pg_sleep(8)");
    return { content: "slow" };
  });
  const rival = functionAgent({ db: newDb({ schema: db.schema, queue: { leaseSeconds: 3 } }) }, echo);
  let next: unknown;
  const events = await collect(agent.stream("go", { sessionId: "s" }), () => {
    next ??= rival.run("next", { sessionId: "s" });
  });
  expect(events.map(({ type }) => type)).toEqual(["RunStarted", "RunCompleted"]);
  completed(await next);
});

test("a worker that lost its lease commits nothing, and its host turn is not run again", async () => {
  const [started, release] = [gate(), gate()];
  // With a slot to spare, it could take its own run over before the rival does.
  const db = newDb({ queue: { leaseSeconds: 600, maxConcurrency: 1 } });
  const stale = functionAgent({ db }, async ({ emit }) => {
    started.open();
    await release.opened;
    await emit({ type: "text", text: "late" });
    return { content: "late", nativeId: "stale" };
  }).run("first", { sessionId: "s" });
  await started.opened;
  await db.sql("UPDATE lanes SET ready_at = now()");

  const seen = [];
  const rival = functionAgent({ db: newDb({ schema: db.schema }) }, async ({ prompt }) => {
    seen.push(prompt);
    return { content: "", nativeId: "fresh" };
  });
  completed(await rival.run("second", { sessionId: "s" }));
  release.open();
  expect(await stale).toMatchObject({ status: "ERROR", error: { code: "lease_lost" }, attempts: 1, content: "" });
  await db.close();
  const check = newDb({ schema: db.schema });
  expect(seen).toEqual(["second"]);
  expect(await check.sql("SELECT native_id FROM sessions")).toEqual([{ native_id: "fresh" }]);
  expect(await check.sql("SELECT FROM events WHERE body::text LIKE '%late%'")).toEqual([]);
});

test("a worker that is cut off for a whole lease stops its turn", async () => {
  const proxy = await postgresProxy();
  const agent = functionAgent({ db: newDb({ url: proxy.url, queue: { leaseSeconds: 2 } }) }, async ({ signal }) => {
    proxy.cutOff();
    return untilAborted(signal).finally(() => {
      proxy.down = false;
    });
  });
  expect(await agent.run("go")).toMatchObject({ status: "ERROR", error: { code: "lease_lost" } });
});

test.each([
  ["the submission", /"input":"go"/],
  ["a batch of events", /RunContent/],
  ["a commit of one statement", /RunCompleted/],
  ["a transaction's commit", /RunCompleted.*COMMIT/s, "conversation"],
])("when the answer to %s is lost, the run still happens once", async (_, statement, nativeId) => {
  const proxy = await postgresProxy();
  let lost = 0;
  proxy.loseAnswerTo = (sent) => lost === 0 && statement.test(sent) && ++lost > 0;
  let turns = 0;
  const db = newDb({ url: proxy.url });
  await db.migrate();
  const agent = functionAgent({ db }, async ({ emit }) => {
    await emit({ type: "text", text: "once" });
    return { content: String(++turns), nativeId };
  });
  const events = await collect(agent.stream("go"));
  expect(lost).toBe(1);
  expect(events.map(({ type, content }) => [type, content])).toEqual([
    ["RunStarted", undefined],
    ["RunContent", "once"],
    ["RunCompleted", "1"],
  ]);
  expect(await db.sql("SELECT status, attempt FROM runs")).toEqual([{ status: "COMPLETED", attempt: 1 }]);
});

test("a database that goes silent fails the caller and lets close() return", ALL_ONLY, async () => {
  const proxy = await postgresProxy();
  const db = newDb({ url: proxy.url, queue: { leaseSeconds: 0.5 } });
  const agent = functionAgent({ db }, echo);
  await Promise.all([1, 2, 3, 4].map(() => agent.run("fills the pool")));
  proxy.silent = true;
  await expect(agent.run("go")).rejects.toMatchObject({ code: "database_unavailable" });
  await db.close();
});

test("a turn that takes too long fails with turn_timeout", async () => {
  const agent = functionAgent({ db: newDb({ queue: { timeoutSeconds: 0.2 } }) }, ({ signal }) => untilAborted(signal));
  expect((await agent.run("go")).error).toMatchObject({ code: "turn_timeout" });
});

const abandon = async (db, sessionId, input) => (await functionAgent({ db }, echo).submit(input, { sessionId })).runId;

test("a caller runs an abandoned run that blocks its own, and no other", async () => {
  const db = newDb();
  const [elsewhere, ahead] = [await abandon(db, "other", "elsewhere"), await abandon(db, "s", "ahead")];
  await db.sql("UPDATE lanes SET ready_at = now() - make_interval(secs => $1)", [db.queueSettings.leaseSeconds]);
  const agent = functionAgent({ db }, echo);
  completed(await agent.run("mine", { sessionId: "s" }));
  expect(await agent.getRun(ahead)).toMatchObject({ status: "COMPLETED", content: "ahead" });
  expect(await agent.getRun(elsewhere)).toMatchObject({ status: "PENDING" });
});

test("a run that nobody takes fails after the deadline", async () => {
  const db = newDb({ queue: { unclaimedSeconds: 0.2 } });
  const runId = await abandon(db, "s", "lonely");
  const agent = functionAgent({ db }, echo);
  await eventually(async () => expect((await agent.getRun(runId)).error).toMatchObject({ code: "run_unclaimed" }));
  await db.close();
  completed(await functionAgent({ db: newDb({ schema: db.schema }) }, echo).run("next", { sessionId: "s" }));
});

test("a cancelled run whose worker has died is ended by a replica that does not serve it", async () => {
  const db = newDb({ queue: { retentionSeconds: 0.2 } });
  const agent = functionAgent({ db }, echo);
  const { runId } = await agent.submit("go");
  await db.sql("UPDATE runs SET status = 'RUNNING', attempt = 1, cancel_requested = true");
  await db.sql("UPDATE lanes SET owner = gen_random_uuid(), waiting = 0, ready_at = now()");
  await eventually(async () => expect(await agent.getRun(runId)).toMatchObject({ status: "CANCELLED" }));
});

test("closing cancels running and waiting runs, and refuses new ones", async () => {
  const db = newDb();
  const started = gate();
  const agent = functionAgent({ db }, ({ signal }) => {
    started.open();
    return untilAborted(signal);
  });
  const runs = ["a", "b"].map((prompt) => agent.run(prompt, { sessionId: "s" }));
  await started.opened;
  await eventually(async () => expect(await db.sql("SELECT FROM runs")).toHaveLength(2));
  await db.close();
  expect((await Promise.all(runs)).map(({ cancellationStage }) => cancellationStage)).toEqual(["EXECUTING", "PENDING"]);
  await expect(agent.run("late")).rejects.toMatchObject({ code: "closed" });
});
