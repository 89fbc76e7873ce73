import { createAnthropic } from "@ai-sdk/anthropic";
import { expect, onTestFinished, test } from "vitest";
import { TransientError } from "../src/core/errors.js";
import { AgentFactory, AgentServer, Team, TurnholdError } from "../src/index.js";
import { collect, completed, eventually, functionAgent, gate, harnessAgent, newDb } from "./support/agents.js";
import { flow, member } from "./support/children.js";
import { post } from "./support/replicas.js";
import { stoppableSandbox } from "./support/scripted-guest.js";

const NO_MODEL = { anthropicUrl: "http://127.0.0.1:9" };
const DOWN = { code: "sandbox_unavailable", message: "No engine answers at engine." };
const s1 = { sessionId: "s1" };

/** A process with an engine of its own. It has had a turn, unless it is `fresh`. */
async function setUp({ schema = undefined, queue = {}, fresh = false, ...options } = {}) {
  const engine = stoppableSandbox();
  const db = newDb({ schema, queue: { pollSeconds: 0.05, ...queue } });
  const agent = harnessAgent("claude", { model: NO_MODEL, db, sandbox: engine.sandbox, ...options });
  if (!fresh) completed(await agent.run("first"));
  const waiting = (runId, waitingFor = DOWN) =>
    eventually(async () => {
      const run = await agent.getRun(runId);
      expect(run).toMatchObject({ status: "PENDING", waitingFor });
      return run;
    });
  const ended = (runId) => eventually(async () => completed(await agent.getRun(runId)));
  return { ...engine, db, agent, waiting, ended };
}

async function serve(options) {
  const logged = [];
  const log = (fields, msg) => logged.push({ ...fields, msg });
  const server = new AgentServer({ ...options, logger: { debug() {}, info: log, warn: log, error: log } });
  onTestFinished(() => server.close());
  const { url } = await server.listen({ port: 0 });
  const ready = (status) => eventually(async () => expect((await fetch(`${url}/ready`)).status).toBe(status));
  const submit = async (path) =>
    (await post(`${url}/${path}/runs`, { message: "go", background: true, stream: false })).json();
  const poll = async (path, { run_id, session_id }) =>
    (await fetch(`${url}/${path}/runs/${run_id}?session_id=${session_id}`)).json();
  const until = (path, run, expected) => eventually(async () => expect(await poll(path, run)).toMatchObject(expected));
  return { url, logged, ready, submit, until };
}

/** Has the next turn of s1 wait for ever. Resolves when it has begun. */
function holdTurn(guest) {
  const begun = gate();
  guest.routes.turn = () => {
    guest.routes = {};
    begun.open();
    return new Promise(() => {});
  };
  return begun.opened;
}

test("a replica without its engine says so on /ready, in its log and in its metrics, and recovers by itself", async () => {
  const { agent, stop, start } = await setUp({ fresh: true });
  const { url, logged, ready } = await serve({ agents: [agent] });
  const gauge = async () =>
    /^turnhold_dependency_up\{kind="engine".*\} (\d)$/m.exec(await (await fetch(`${url}/metrics`)).text())[1];
  stop();
  await ready(503);
  expect((await (await fetch(`${url}/ready`)).json()).detail).toMatch(
    /^This replica is cut off from its sandbox engine\./,
  );
  expect([(await fetch(`${url}/ready?only=database`)).status, await gauge()]).toEqual([200, "0"]);
  start();
  await ready(200);
  expect(await gauge()).toBe("1");
  expect(logged.filter(({ kind }) => kind)).toMatchObject([
    { msg: "dependency down", problem: DOWN.message },
    { msg: "dependency up" },
  ]);
});

test.each([0, 2])(
  "queued runs wait, say why and spend no attempt, while other agents are served (maxRunningPerUser %i)",
  async (maxRunningPerUser) => {
    const { agent, db, stop, start } = await setUp({ queue: { maxRunningPerUser } });
    const { ready, submit, until } = await serve({
      agents: [agent, functionAgent({ db }, async () => ({ content: "" }))],
    });
    stop();
    await ready(503);
    const run = await submit("agents/coder");
    await until("agents/fn", await submit("agents/fn"), { status: "COMPLETED" });
    await until("agents/coder", run, {
      status: "PENDING",
      queue_attempt: 0,
      waiting_for: { error_type: DOWN.code, reason: DOWN.message },
    });
    start();
    await until("agents/coder", run, { status: "COMPLETED", queue_attempt: 1 });
  },
);

test("a healthy replica takes the turn that was running and those that waited", async () => {
  const { agent, db, guest, stop, waiting, ended } = await setUp();
  await serve({ agents: [agent] });
  const begun = holdTurn(guest);
  const runs = [await agent.submit("one", s1), await agent.submit("two", s1)];
  await begun;
  stop();
  await waiting(runs[0].runId);
  await serve({ agents: [(await setUp({ schema: db.schema, fresh: true })).agent] });
  expect([await ended(runs[0].runId), await ended(runs[1].runId)]).toMatchObject([{ attempts: 2 }, { attempts: 1 }]);
});

test("a turn with direct credentials is not run again, and the one behind it still waits", async () => {
  const { db, guest, sandbox, stop, waiting } = await setUp();
  sandbox.provider.hasNetwork = true;
  const agent = harnessAgent("claude", { model: NO_MODEL, db, sandbox, credentials: "direct" });
  const begun = holdTurn(guest);
  const running = agent.run("one", s1);
  await begun;
  await serve({ agents: [agent] });
  const behind = await agent.submit("two", s1);
  stop();
  expect(await running).toMatchObject({ status: "ERROR", error: { code: "computer_lost" } });
  await waiting(behind.runId);
});

test("the run that finds the engine gone is put back, and its events are those of one attempt", async () => {
  const { agent, sandbox, stop, start, waiting } = await setUp();
  const { create } = sandbox.provider;
  sandbox.provider.create = (identity) => {
    sandbox.provider.create = create;
    stop();
    return create(identity);
  };
  const events = await collect(agent.stream("go"), async ({ type, runId }) => {
    if (type !== "RunStarted") return;
    expect(await waiting(runId)).toMatchObject({ attempts: 0 });
    start();
  });
  expect(events.map(({ type }) => type)).toEqual(["RunStarted", "RunCompleted"]);
});

test("a caller of run() is warned of the cause, and can cancel", async () => {
  const { agent, stop } = await setUp();
  const cancel = new AbortController();
  const listener = ({ message }) => message.includes(`wait until it is back: ${DOWN.message}`) && cancel.abort();
  process.on("warning", listener);
  onTestFinished(() => void process.off("warning", listener));
  stop();
  expect(await agent.run("go", { signal: cancel.signal })).toMatchObject({ status: "CANCELLED" });
});

test("a run that outwaits unclaimedSeconds fails with the outage's own error", async () => {
  const { agent, stop } = await setUp({ queue: { unclaimedSeconds: 0.4 } });
  stop();
  expect((await agent.run("go")).error).toEqual({ ...DOWN, message: `${DOWN.message} The run waited 0.4 s for it.` });
});

test("a factory's run waits too, and its engine counts for /ready only if the factory declares it", async () => {
  const { agent, db, stop, start } = await setUp();
  const { ready, submit, until } = await serve({
    db,
    agents: [new AgentFactory({ id: "made", factory: () => agent })],
  });
  stop();
  const run = await submit("agents/made");
  await until("agents/made", run, { status: "PENDING", queue_attempt: 0, waiting_for: { reason: DOWN.message } });
  await ready(200);
  start();
  await until("agents/made", run, { status: "COMPLETED", queue_attempt: 1 });
});

test("a workflow whose step has lost its engine moves to a healthy replica, and repeats no finished step", async () => {
  const [broken, steps] = [await setUp(), []];
  const workflowOf = ({ agent, db }, stop?) => {
    const prepare = () => {
      steps.push("prepare");
      stop?.();
      return "go";
    };
    return flow(
      [
        { name: "prepare", run: prepare },
        { name: "code", run: agent },
      ],
      { db, id: "ship" },
    );
  };
  const { submit, until } = await serve({ workflows: [workflowOf(broken, broken.stop)] });
  const run = await submit("workflows/ship");
  await until("workflows/ship", run, { status: "PENDING", waiting_for: { reason: DOWN.message } });
  await serve({ workflows: [workflowOf(await setUp({ schema: broken.db.schema, fresh: true }))] });
  await until("workflows/ship", run, { status: "COMPLETED" });
  expect(steps).toEqual(["prepare"]);
});

test("a workflow that is handed back lets a step beside the waiting one finish, once", async () => {
  const { agent, db, stop, start } = await setUp();
  const host = member("host");
  const cut = async () => {
    await host.held;
    stop();
    return "go";
  };
  const code = flow(
    [
      { name: "cut", run: cut },
      { name: "code", run: agent },
    ],
    { id: "inner" },
  );
  const parallel = [
    { name: "outside", run: host, input: "hold" },
    { name: "inside", run: code },
  ];
  const { submit, until } = await serve({ workflows: [flow([{ name: "both", parallel }], { db })] });
  const run = await submit("workflows/flow");
  await until("workflows/flow", run, { status: "PENDING", waiting_for: { reason: DOWN.message } });
  host.release();
  start();
  await until("workflows/flow", run, { status: "COMPLETED" });
  expect(host.turns).toHaveLength(1);
});

test("a stored agent's run waits, on a server that started during the outage", async () => {
  const { db, sandbox, stop, start } = await setUp();
  const models = { claude: { harness: "claude", apiKey: "made-up", baseUrl: NO_MODEL.anthropicUrl } };
  stop();
  const { url, ready, submit, until } = await serve({ db, registry: { models, sandboxes: { sandbox } } });
  await ready(503);
  const config = { harness: "claude", model: "claude", sandbox: "sandbox" };
  const stored = { component_type: "agent", component_id: "kept", name: "kept", stage: "published", config };
  const headers = { "content-type": "application/json" };
  const response = await fetch(`${url}/components`, { method: "POST", headers, body: JSON.stringify(stored) });
  expect(await response.json()).toMatchObject({ component_id: "kept" });
  const run = await submit("agents/kept");
  await until("agents/kept", run, { status: "PENDING", queue_attempt: 0, waiting_for: { reason: DOWN.message } });
  start();
  await until("agents/kept", run, { status: "COMPLETED", queue_attempt: 1 });
});

test("a team waits for its member's engine", async () => {
  const { agent, db, stop } = await setUp();
  const team = new Team({
    id: "dev",
    db,
    model: createAnthropic({ apiKey: "made-up", baseURL: NO_MODEL.anthropicUrl })("m"),
    members: [agent],
  });
  const { ready, submit, until } = await serve({ teams: [team] });
  stop();
  await ready(503);
  await until("teams/dev", await submit("teams/dev"), {
    status: "PENDING",
    queue_attempt: 0,
    waiting_for: { reason: DOWN.message },
  });
});

test("an upload waits for the engine, and a rewind, which needs none, does not", async () => {
  const { agent, stop, start, waiting, db } = await setUp();
  const first = completed(await agent.run("one", s1));
  completed(await agent.run("two", s1));
  const { ready } = await serve({ agents: [agent] });
  stop();
  await ready(503);
  completed(await agent.session("s1").rewind(first.runId));
  const uploading = agent.session("s1").upload([{ path: "b.txt", content: "b" }]);
  await waiting(await eventually(async () => (await db.sql("SELECT id FROM runs WHERE status = 'PENDING'"))[0].id));
  start();
  completed(await uploading);
});

test("a server starts during an outage of an engine that has worked, and runs what waited", async () => {
  const { agent, stop, start, waiting, ended } = await setUp({ schema: (await setUp()).db.schema, fresh: true });
  stop();
  const { runId } = await agent.submit("go");
  const { ready, logged } = await serve({ agents: [agent] });
  await Promise.all([ready(503), waiting(runId)]);
  expect(logged).toContainEqual(expect.objectContaining({ msg: "dependency down" }));
  start();
  await ended(runId);
});

test("an engine that has never worked is a wrong setting: a server refuses to start, and a run fails at once", async () => {
  const { agent, stop } = await setUp({ fresh: true });
  stop();
  await expect(serve({ agents: [agent] })).rejects.toMatchObject(DOWN);
  expect(await agent.run("go")).toMatchObject({ status: "ERROR", error: DOWN, attempts: 1 });
});

test.each([
  ["a missing image", new TurnholdError("image_missing", "No image"), 1],
  ["a refused option", new TurnholdError("sandbox_unavailable", "Bad subnet"), 1],
  ["a call that always breaks", new TransientError("sandbox_unavailable", "Hung up"), 4],
])("%s fails its run, and does not take the replica out of service", async (_, error, attempts) => {
  const { agent, sandbox } = await setUp();
  const { logged } = await serve({ agents: [agent] });
  const { create } = sandbox.provider;
  sandbox.provider.create = (identity) => (identity.sessionId === "s1" ? Promise.reject(error) : create(identity));
  expect(await agent.run("go", s1)).toMatchObject({ error: { code: error.code, message: error.message }, attempts });
  completed(await agent.run("go"));
  expect(logged.filter(({ kind }) => kind)).toEqual([]);
});
