import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { TurnholdError, Workflow } from "../src/index.js";
import { pauseLive } from "../src/queue/live-pause.js";
import { copyLineage } from "../src/sessions/fork.js";
import { createSession } from "../src/sessions/records.js";
import { collect, completed, functionAgent, newDb } from "./support/agents.js";
import { startApi } from "./support/http.js";
import { ALL_ONLY } from "./support/tiers.js";
import { traffic } from "./support/traffic.js";

const MB = 2 ** 20;
/** The character at a piece's edge has two halves, and the others are what Postgres refuses in text. */
const outputOf = (n) =>
  `${n}\0\ud800\\u`
    .padEnd(2 ** 16 - 1, "x")
    .concat("😀")
    .padEnd(250_000, "y");

/** Its message says how many calls of 250 kB it makes. */
const busyAgent = (options = {}) =>
  functionAgent({ id: "busy", ...options }, async ({ prompt, emit }) => {
    for (let n = 0; n < Number(prompt); n++) {
      await emit({ type: "toolStarted", id: `t${n}`, name: "read", args: { n } });
      await emit({ type: "toolCompleted", id: `t${n}`, result: outputOf(n), isError: false });
    }
    await emit({ type: "usage", usage: { inputTokens: 3, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 } });
    return { content: prompt };
  });

const isWhole = (results) => results.every((result, n) => result === outputOf(n));
const BUSY = "/agents/busy/runs";

async function withBusyRuns(messages, options?) {
  const api = await startApi({ agents: [busyAgent(options)] });
  const runs = [];
  for (const message of messages) runs.push((await api.post(BUSY, { message, session_id: "s", stream: false })).body);
  return { api, runs };
}

/** Puts the calls into the result, where release 0.1.0 kept them. */
async function asReleased({ db }, { run_id, tools }) {
  const calls = tools.map((it) => ({ id: it.tool_call_id, name: it.tool_name, args: it.tool_args, result: it.result }));
  await db.sql("UPDATE runs SET result = json_with(result, $2) WHERE id = $1", [
    run_id,
    JSON.stringify({ tools: calls }),
  ]);
  await db.sql("DELETE FROM tool_calls WHERE run_id = $1", [run_id]);
}

describe("a turn with many large tool results", () => {
  test("keeps its first 16 MiB of them and its answer, in a small row", async () => {
    const db = newDb();
    const { tools, content } = completed(await busyAgent({ db }).run("80"));
    expect([content, tools.length, isWhole(tools.slice(0, 67).map(({ result }) => result))]).toEqual(["80", 80, true]);
    expect(tools[66]).toEqual({ id: "t66", name: "read", args: { n: 66 }, result: outputOf(66), isError: false });
    expect(tools[67].result).toMatch(/not kept/);
    expect((await db.sql("SELECT octet_length(result::text) AS size FROM runs"))[0].size).toBeLessThan(300_000);
  });

  test("keeps them in its row if they cannot be stored apart", async () => {
    const db = newDb();
    await db.sql("ALTER TABLE tool_calls ADD CHECK (false)");
    const { tools } = completed(await busyAgent({ db }).run("3"));
    expect([tools.length, isWhole(tools.map(({ result }) => result))]).toEqual([3, true]);
  });

  test("is not read with empty calls in place of those that have been deleted", async () => {
    const db = newDb();
    const agent = busyAgent({ db });
    const { runId } = await agent.run("3");
    await db.sql("DELETE FROM tool_calls");
    await expect(agent.getRun(runId)).rejects.toMatchObject({ code: "run_not_found" });
  });

  test("has them after a pause, and only the last attempt's after a retry", async () => {
    const agent = functionAgent({ db: newDb({ queue: { maxAttempts: 2, retryDelaySeconds: 0 } }) }, async (turn) => {
      const { attempt, emit } = turn;
      const isFirst = attempt.claim.attempt === 1;
      for (let n = 0; n < 4; n++) {
        await emit({ type: "toolStarted", id: `t${n}`, name: "read", args: { n } });
        await emit({ type: "toolCompleted", id: `t${n}`, result: outputOf(isFirst ? 9 : n), isError: false });
        if (n === 2 && isFirst) throw new TurnholdError("harness_failed", "It broke.");
        if (n === 2) await pauseLive(attempt, [{ id: "t3", name: "read", args: {} }]);
      }
      return { content: "done" };
    });
    const paused = await agent.run("go");
    const done = await agent.continue(paused.runId, [{ callId: "t3", approved: true }]);
    const found = [paused, done].map(({ tools }) => isWhole(tools.map(({ result }) => result)) && tools.length);
    expect([done.attempts, found]).toEqual([2, [3, 4]]);
  });

  test("has them in a fork, after its parent has gone", async () => {
    const db = newDb();
    const agent = busyAgent({ db });
    const { runId } = await agent.run("3", { sessionId: "s" });
    const opened = await db.open();
    await db.sql("INSERT INTO commits (id, session_id, run_id, kind, to_id) VALUES ($1, 's', $1, 'turn', $1)", [runId]);
    await db.sql(
      `INSERT INTO checkpoints (id, session_id, run_id, kind, family, format, root, bytes, entries)
       VALUES ($1, 's', $1, 'turn', $1, 2, sha256(''), 0, 0)`,
      [runId],
    );
    await createSession(opened, { sessionId: "fork", componentType: "agent", componentId: "busy" });
    await copyLineage(opened, { parentId: "s", forkId: "fork", checkpointId: runId });
    await agent.deleteSessions({ sessionId: "s" });
    const { tools } = await agent.getRun((await db.sql("SELECT id FROM runs"))[0].id);
    expect([tools.length, isWhole(tools.map(({ result }) => result))]).toEqual([3, true]);
  });
});

describe("of a session with large runs", () => {
  test("the detail, a rename, a cancel, a stop and the queue's list read no tool call", ALL_ONLY, async () => {
    const { api, runs } = await withBusyRuns(["4", "4"]);
    await asReleased(api, runs[0]);
    const { value, received } = await traffic(async () => {
      await api.post(`${BUSY}/${runs[0].run_id}/cancel`);
      await api.post("/agents/busy/chat/s/stop");
      await api.get("/queue/jobs");
      await api.get("/sessions/s/runs?outline=true");
      await api.call("POST", "/sessions/s/rename", { json: { session_name: "New" } });
      return (await api.get("/sessions/s")).body;
    });
    expect(received).toBeLessThan(30_000);
    const said = runs.flatMap(({ messages }) => [messages[0], messages.at(-1)]);
    expect(value).toMatchObject({ session_name: "New", total_tokens: 8, chat_history: said });
  });

  test("Postgres too reads a run for the conversation only once", async () => {
    const { api } = await withBusyRuns(["4"]);
    const { body } = await api.get("/sessions/s");
    await api.db.sql("UPDATE runs SET request = '{}', result = '{}'");
    expect((await api.get("/sessions/s")).body).toEqual(body);
  });

  test("the list has every call, and loads a run only when the client has read the one before", async () => {
    const { api, runs } = await withBusyRuns(["4", "4", "4"]);
    await asReleased(api, runs[1]);
    const begun = await traffic(() => api.app.fetch(new Request("http://localhost/sessions/s/runs")));
    expect(begun.received).toBeLessThan(1.1 * MB);
    const listed = await begun.value.json();
    expect(listed.map(({ tools }) => tools.length === 4 && isWhole(tools.map(({ result }) => result)))).toEqual([
      true,
      true,
      true,
    ]);
  });

  test("a run has all its stored events, which are read a page at a time", async () => {
    const { api, runs } = await withBusyRuns(["8"], { storeEvents: true });
    await api.db.sql(`UPDATE runs SET result = json_with(result, '{"tools":[]}')`);
    const { value, largest } = await traffic(() => api.get(`${BUSY}/${runs[0].run_id}?session_id=s`));
    const results = value.body.events.flatMap(({ tool }) => tool?.result ?? []);
    expect([results.length, isWhole(results), value.body.events.at(-1).event]).toEqual([8, true, "RunCompleted"]);
    expect(largest).toBeLessThan(0.6 * MB);
  });

  test(
    "useChat's history has no more of a turn's outputs than the run keeps, before and after retention",
    ALL_ONLY,
    async () => {
      const { api } = await withBusyRuns(["70"]);
      const outputs = async () =>
        (await api.get("/agents/busy/chat/s/messages")).body[1].parts.flatMap(({ output }) => output ?? []);
      const told = await outputs();
      expect([told.length, isWhole(told.slice(0, 67)), told[67]]).toEqual([
        70,
        true,
        expect.stringMatching(/not kept/),
      ]);
      await api.db.sql("DELETE FROM events");
      expect((await outputs()).every((output, at) => output === told[at])).toBe(true);
    },
  );
});

test(
  "a workflow's run has its nested steps' runs whole, and no more than one is loaded at a time",
  ALL_ONLY,
  async () => {
    const busy = busyAgent();
    const steps = ["a", "b", "c"].map((name) => ({ name, run: busy }));
    const inner = new Workflow({ id: "inner", steps });
    const api = await startApi({ workflows: [new Workflow({ id: "outer", steps: [{ name: "inner", run: inner }] })] });
    const { body: run } = await api.post("/workflows/outer/runs", { message: "4", session_id: "s", stream: false });
    const children = run.step_executor_runs[0].step_executor_runs;
    expect(children.map(({ tools }) => tools.length === 4 && isWhole(tools.map(({ result }) => result)))).toEqual([
      true,
      true,
      true,
    ]);
    expect(run.metrics.total_tokens).toBe(12);
    const begun = await traffic(() => api.app.fetch(new Request("http://localhost/sessions/s/runs")));
    expect(begun.received).toBeLessThan(1.1 * MB);
    expect((await begun.value.json())[0].step_executor_runs).toEqual(run.step_executor_runs);
  },
);

describe("an answer whose session is deleted while it is sent", () => {
  const long = "x".repeat(200_000);

  async function expectBroken(api, path) {
    const response = await api.app.fetch(new Request(`http://localhost${path}`));
    expect(response.status).toBe(200);
    await api.call("DELETE", "/sessions/s");
    await api.call("POST", "/sessions", { json: { session_id: "s" } });
    await expect(response.text()).rejects.toThrow(/There is no/);
    expect(api.errors.splice(0)).toHaveLength(1);
  }

  test.for(["/sessions/s", "/sessions/s/runs"])("breaks off, and is not a shorter list: %s", async (path) => {
    const api = await startApi();
    for (let n = 0; n < 2; n++) await api.run(randomBytes(100_000).toString("hex"), { session_id: "s" });
    await expectBroken(api, path);
  });

  test("breaks off, and is not a workflow's run without its steps' runs", async () => {
    const steps = [{ name: "step", run: busyAgent(), input: "0" }];
    const api = await startApi({ workflows: [new Workflow({ id: "flow", steps })] });
    const { body } = await api.post("/workflows/flow/runs", { message: long, session_id: "s", stream: false });
    await expectBroken(api, `/workflows/flow/runs/${body.run_id}?session_id=s`);
  });
});

describe("what a caller stores", () => {
  const large = { text: "é".repeat(2 ** 17) };

  test("is refused past 256 KiB, by the field's name, and nothing is stored", async () => {
    const api = await startApi();
    const json = (method, path, body) => api.call(method, path, { json: body });
    await json("POST", "/sessions", { session_id: "s" });
    const refusals = [
      ...["session_state", "metadata"].map((field) => [field, json("POST", "/sessions", { [field]: large })]),
      ...["session_state", "metadata", "summary"].map((field) => [
        field,
        json("PATCH", "/sessions/s", { [field]: large }),
      ]),
      ...["metadata", "output_schema", "factory_input"].map((field) => [
        field,
        api.run("go", { [field]: JSON.stringify(large) }),
      ]),
    ];
    for (const [field, refusal] of refusals) {
      const { status, body } = await refusal;
      expect([status < 500, JSON.stringify(body.detail)]).toEqual([
        true,
        expect.stringMatching(`${field}.*at most 262144 bytes`),
      ]);
    }
    expect(await api.db.sql("SELECT id, details, last_seq FROM sessions")).toEqual([
      { id: "s", details: {}, last_seq: 0 },
    ]);
  });

  test("in a larger state, which 0.1.0 took, is listed a session at a time and read by nothing else", async () => {
    const api = await startApi();
    const state = { text: randomBytes(MB).toString("hex"), odd: "\0" };
    for (const sessionId of ["a", "b", "c"])
      await createSession(await api.db.open(), { sessionId, componentType: "agent", state });
    const list = await traffic(() => api.get("/sessions"));
    expect(list.value.body.data.map(({ session_state }) => session_state)).toEqual([state, state, state]);
    expect(list.largest).toBeLessThan(2.1 * MB);
    const used = await traffic(() => api.run("go", { session_id: "a" }).then(() => api.get("/sessions/a/runs")));
    expect(used.received).toBeLessThan(30_000);
    const { body } = await api.call("PATCH", "/sessions/a", { json: { metadata: { a: 1 } } });
    expect(body).toMatchObject({ session_state: state, metadata: { a: 1 } });
  });
});

test("the library refuses large metadata and schemas, but a step takes its workflow's metadata as it is", async () => {
  const agent = busyAgent({ db: newDb() });
  const text = "x".repeat(2 ** 18);
  for (const options of [{ metadata: { text } }, { outputSchema: { type: "object", description: text } }]) {
    const message = expect.stringMatching(`^${Object.keys(options)}: must be at most 262144 bytes`);
    await expect(agent.run("0", options)).rejects.toMatchObject({ code: "invalid_request", message });
  }
  const db = newDb();
  const workflow = new Workflow({ id: "flow", db, steps: [{ name: "step", run: busyAgent() }] });
  const { runId } = await workflow.submit("0");
  await db.sql("UPDATE runs SET request = json_with(request, $1)", [JSON.stringify({ metadata: { text } })]);
  expect((await collect(workflow.resume(runId))).at(-1).type).toBe("RunCompleted");
});

test("the library lists a session's runs in pages, and only for its own component and user", async () => {
  const db = newDb();
  const agent = busyAgent({ db });
  for (const message of ["0", "1", "2"]) await agent.run(message, { sessionId: "s", userId: "ada" });
  const newest = await agent.listRuns("s", { limit: 2 });
  expect(newest).toMatchObject({ total: 3, hasOlder: true, hasNewer: false, runs: [{ input: "1" }, { input: "2" }] });
  expect(isWhole(newest.runs[1].tools.map(({ result }) => result))).toBe(true);
  expect(await agent.listRuns("s", { before: newest.runs[0].sessionSeq })).toMatchObject({
    hasOlder: false,
    runs: [{ input: "0" }],
  });
  for (const refused of [
    () => agent.listRuns("s", { userId: "bob" }),
    () => busyAgent({ db, id: "other" }).listRuns("s"),
  ])
    await expect(refused()).rejects.toMatchObject({ code: "session_not_found" });
});
