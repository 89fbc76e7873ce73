import { once } from "node:events";
import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { collect, eventually, lapseLeases } from "./support/agents.js";
import { cluster, readUntil, wholeStream } from "./support/replicas.js";
import { describeDocker } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const MIB = 2 ** 20;

/** The replica that holds the run's lease, and then the others. */
async function runnerFirst(replicas, { run_id }) {
  const { locked_by } = await (await fetch(`${replicas[0].url}/queue/jobs/${run_id}`)).json();
  const runner = replicas.find(({ replicaId }) => replicaId === locked_by);
  expect(runner).toBeDefined();
  return [runner, ...replicas.filter((replica) => replica !== runner)];
}

async function stop(replica) {
  replica.child.kill("SIGTERM");
  expect(await replica.exited).toMatchObject({ code: 0 });
}

describeDocker("with Claude Code in Docker", () => {
  test("a silent turn that one replica runs is streamed on a second and cancelled on a third", ALL_ONLY, async () => {
    const { start, model, computers } = await cluster({ docker: true, script: () => ({ hang: true, text: "Hm" }) });
    const replicas = await start(3);
    const client = new AbortController();
    const first = await replicas[0].stream("think", {}, { signal: client.signal });
    const [run] = await readUntil(first, "RunContent");
    client.abort();

    const [, second, third] = await runnerFirst(replicas, run);
    const events = await second.resume(run);
    const seen = await readUntil(events, "RunContent");
    expect(await third.poll(run)).toMatchObject({ status: "RUNNING" });
    await third.cancel(run);

    expect(wholeStream([...seen, ...(await collect(events))])).toMatchObject({ event: "RunCancelled" });
    await model.requests[0].closed;
    await eventually(async () => expect(await computers()).toEqual([]));
    expect(await third.poll(run)).toMatchObject({ status: "CANCELLED", cancellation_stage: "EXECUTING" });
    expect(model.requests).toHaveLength(1);
  });

  test("a turn whose replica is killed runs again elsewhere, and resumes from every index", async () => {
    let hang = true;
    const { start, db, model, computers } = await cluster({
      docker: true,
      queue: { leaseSeconds: 600 },
      script: ({ toolResults }) => (hang && toolResults.length > 0 ? { hang: true, text: "Half" } : undefined),
    });
    const replicas = await start(2);
    const run = await replicas[0].submit("$ echo once >> log; cat log");
    await model.waitForRequest(({ toolResults }) => toolResults.length > 0);
    const [runner, survivor] = await runnerFirst(replicas, run);
    const live = await survivor.resume(run);
    const before = await readUntil(live, "RunContent");
    hang = false;
    runner.child.kill("SIGKILL");
    await runner.exited;
    await lapseLeases(db);

    const events = [...before, ...(await collect(live))];
    expect(wholeStream(events)).toMatchObject({ event: "RunCompleted", content: "[scripted] Ran 1 command:\nonce" });
    expect(events.filter(({ name }) => name === "RunRetried")).toHaveLength(1);
    for (const index of events.keys()) {
      expect(await survivor.events(run, { last_event_index: index })).toEqual(events.slice(index + 1));
    }
    // A replica sweeps as it starts.
    await Promise.all([stop(survivor), start(1)]);
    await eventually(async () => expect(await computers()).toEqual([]));
  });

  test(
    "the replica with the warm computer gets the next turn, until another deletes the session",
    ALL_ONLY,
    async () => {
      const { start, computers } = await cluster({ docker: true, queue: { headStartSeconds: 600 } });
      const [holder] = await start(1);
      expect(await holder.run("$ echo kept > a", { session_id: "s1" })).toMatchObject({ status: "COMPLETED" });
      const [other] = await start(1);

      expect(await other.run("$ cat a", { session_id: "s1" })).toMatchObject({
        content: expect.stringContaining("kept"),
        metadata: { sandbox: { resumed: true, generation: 1 } },
      });
      await eventually(async () => {
        const metrics = await (await fetch(`${holder.url}/metrics`)).text();
        expect(metrics).toContain('turnhold_computers_total{component_type="agent",component="coder",start="warm"} 1');
      });

      expect(await computers()).toHaveLength(1);
      expect((await fetch(`${other.url}/sessions/s1`, { method: "DELETE" })).status).toBe(204);
      await eventually(async () => expect(await computers()).toEqual([]));
      expect(await holder.run("$ ls a", { session_id: "s1" })).toMatchObject({
        content: expect.stringContaining("No such file"),
        metadata: { sandbox: { resumed: false } },
      });
    },
  );

  test("a turn that outlasts a drain is handed back, and another replica finishes it", ALL_ONLY, async () => {
    let hang = true;
    const { start, model, computers } = await cluster({
      docker: true,
      queue: { stopTimeoutSeconds: 0.2, leaseSeconds: 600 },
      script: () => (hang ? { hang: true } : undefined),
    });
    const [leaving] = await start(1);
    const run = await leaving.submit("hello");
    await model.waitForRequest(() => true);
    hang = false;
    await stop(leaving);
    expect(await computers()).toEqual([]);

    const [next] = await start(1);
    expect(wholeStream(await next.events(run))).toMatchObject({ event: "RunCompleted" });
  });
});

test(
  "a run goes on when its client has gone, and keyed retries that race across replicas give one run",
  ALL_ONLY,
  async () => {
    const { start, open, db } = await cluster();
    const [a, b] = await start(2);
    const client = new AbortController();
    const [run] = await readUntil(await a.stream("hold go", {}, { signal: client.signal }), "RunContent");
    client.abort();

    const headers = { "idempotency-key": "k1" };
    const retries = await Promise.all([a, b, a, b, a, b, a, b].map((replica) => replica.submit("hi", {}, { headers })));
    expect(new Set(retries.map(({ run_id, session_id }) => run_id + session_id)).size).toBe(1);
    expect(await db.sql("SELECT FROM runs")).toHaveLength(2);
    expect(await db.sql("SELECT FROM sessions")).toHaveLength(2);

    await open("go");
    expect(wholeStream(await b.events(run))).toMatchObject({ event: "RunCompleted" });
  },
);

test("a replica frozen past its lease commits nothing when it wakes, and its session moves on", ALL_ONLY, async () => {
  const { start, open } = await cluster({ queue: { leaseSeconds: 2 } });
  const replicas = await start(2);
  const run = await replicas[0].submit("hold go", { session_id: "s1" });
  await readUntil(await replicas[0].resume(run), "RunContent");
  const [frozen, other] = await runnerFirst(replicas, run);
  frozen.child.kill("SIGSTOP");

  expect(await other.run("next", { session_id: "s1" })).toMatchObject({ content: `${other.child.pid}` });
  const events = await other.events(run);
  expect(wholeStream(events)).toMatchObject({ event: "RunError", error_type: "lease_lost" });

  await open("go");
  frozen.child.kill("SIGCONT");
  await eventually(() => expect(frozen.logs("attempt")).toMatchObject([{ runId: run.run_id, outcome: "lost" }]));
  expect(await frozen.events(run)).toEqual(events);
  expect(await frozen.poll(run)).toMatchObject({ status: "ERROR" });
});

test("SIGTERM lets a running turn and its stream finish, and leaves queued runs to the next replica", async () => {
  const { start, open } = await cluster({ queue: { maxConcurrency: 1, stopTimeoutSeconds: 100, leaseSeconds: 600 } });
  const [leaving] = await start(1);
  const running = await leaving.stream("hold go", { session_id: "s1" });
  const begun = await readUntil(running, "RunContent");
  const queued = [await leaving.submit("behind", { session_id: "s1" }), await leaving.submit("beside")];
  const waiting = collect(await leaving.resume(queued[0]));

  leaving.child.kill("SIGTERM");
  await leaving.printed(/"draining"/);
  expect((await fetch(`${leaving.url}/ready`)).status).toBe(503);
  await open("go");
  expect(wholeStream([...begun, ...(await collect(running))])).toMatchObject({ event: "RunCompleted" });
  expect(await waiting).toEqual([]);
  expect(await leaving.exited).toMatchObject({ code: 0 });
  expect(leaving.output.stderr).not.toMatch(/Warning|"level":"error"/);

  const [next] = await start(1);
  for (const run of queued) expect(wholeStream(await next.events(run))).toMatchObject({ content: `${next.child.pid}` });
});

test("a host turn that outlasts the drain is failed, not stranded, and its client is told", ALL_ONLY, async () => {
  const { start, db } = await cluster({ queue: { stopTimeoutSeconds: 0.2, leaseSeconds: 600 } });
  const [leaving] = await start(1);
  const running = await leaving.stream("hold never", { session_id: "s1" });
  const begun = await readUntil(running, "RunContent");
  await leaving.submit("behind", { session_id: "s1" });
  const [rest] = await Promise.all([collect(running), stop(leaving)]);
  expect(wholeStream([...begun, ...rest])).toMatchObject({ event: "RunError" });
  expect(await db.sql("SELECT status FROM runs ORDER BY 1")).toEqual([{ status: "ERROR" }, { status: "PENDING" }]);
});

test("a second signal leaves at once", ALL_ONLY, async () => {
  const [replica] = await (await cluster({ queue: { stopTimeoutSeconds: 600 } })).start(1);
  const run = await replica.submit("hold never");
  await eventually(async () => expect(await replica.poll(run)).toMatchObject({ status: "RUNNING" }));
  const pressing = setInterval(() => replica.child.kill("SIGINT"), 100);
  onTestFinished(() => clearInterval(pressing));
  expect(await replica.exited).toMatchObject({ code: 130, stderr: expect.stringContaining("draining") });
});

test(
  "readers that read nothing hold up neither the run, another reader nor a drain, and cost little memory",
  ALL_ONLY,
  async () => {
    const { start, open } = await cluster();
    const [replica] = await start(1);
    await replica.submit("hold go", { session_id: "s1" });
    const run = await replica.submit("flood 32", { session_id: "s1" });
    const before = await replica.memory();
    const stall = async () => {
      const sent = request(`${replica.url}/agents/puppet/runs/${run.run_id}/resume`, { method: "POST" }).end();
      onTestFinished(() => void sent.destroy());
      return (await once(sent, "response"))[0].on("error", () => {});
    };
    const stalled = await Promise.all(Array.from({ length: 8 }, stall));
    await open("go");

    const events = await replica.events(run);
    expect(wholeStream(events)).toMatchObject({ event: "RunCompleted" });
    expect(events).toHaveLength(3 + 32 * 8 * 2);
    // Unbounded, each would hold most of the run's 32 MiB.
    expect(((await replica.memory()) - before) / stalled.length).toBeLessThan(8 * MIB);
    expect((await stalled[0].toArray()).join("").match(/^id: /gm)).toHaveLength(events.length);
    await stop(replica);
  },
);

test(
  "listeners that Postgres terminates reconnect, and hear of events and cancels without the poll",
  ALL_ONLY,
  async () => {
    const { start, db } = await cluster({ queue: { pollSeconds: 600, leaseSeconds: 1800 } });
    const replicas = await start(2);
    const run = await replicas[0].submit("hold never");
    await readUntil(await replicas[0].resume(run), "RunContent");
    const [, other] = await runnerFirst(replicas, run);
    const events = await other.resume(run);
    const begun = await readUntil(events, "RunContent");

    const listeners = `FROM pg_stat_activity WHERE application_name = $1 AND state = 'idle'
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')`;
    expect(await db.sql(`SELECT pg_terminate_backend(pid, 60000) ${listeners}`, [db.schema])).toHaveLength(2);
    await eventually(async () => expect(await db.sql(`SELECT ${listeners}`, [db.schema])).toHaveLength(2));

    await other.cancel(run);
    expect(wholeStream([...begun, ...(await collect(events))])).toMatchObject({ event: "RunCancelled" });
  },
);
