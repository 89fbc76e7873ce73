import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { collect, eventually, functionAgent, newDb } from "../../../../test/support/agents.js";
import { apiOn, echoAgent, namesOf, pollPath, RUNS, runPath, startApi } from "../../../../test/support/http.js";
import { postgresProxy } from "../../../../test/support/postgres-proxy.js";
import { Service } from "../../../compose/service.js";

test("a run is served in each of the four modes, and each leaves a job", async () => {
  const api = await startApi();
  for (const background of [false, true]) {
    const { frames, headers } = await api.post(RUNS, { message: "tool", background });
    const events = await collect(frames);
    expect(namesOf(events)).toEqual([
      "RunStarted",
      "ToolCallStarted",
      "ToolCallCompleted",
      "RunContent",
      "RunCompleted",
    ]);
    expect(events.map((event) => event.event_index)).toEqual([0, 1, 2, 3, 4]);
    expect(events[2].tool).toMatchObject({ tool_call_id: "t1", result: "tool", confirmed: null });
    expect(headers.get("x-run-id")).toBe(events[0].run_id);
  }
  const waited = await api.run("hello", { metadata: '{"myKey":1}', user_id: "ada" });
  expect(waited).toMatchObject({ status: 200, body: { status: "COMPLETED", content: "hello", user_id: "ada" } });
  expect(waited.body.metadata.myKey).toBe(1);
  const queued = await api.queue("later");
  expect(queued).toMatchObject({ status: 202, body: { status: "PENDING" } });
  await eventually(async () => expect((await api.get(pollPath(queued.body))).body.content).toBe("later"));
  expect((await api.get("/queue/stats")).body).toEqual({ counts: { completed: 4 }, oldest_queued_age_seconds: null });
});

test("a JSON body, an output schema and stream_events take effect", async () => {
  const api = await startApi();
  const output_schema = { type: "object", properties: { a: { type: "number" } }, required: ["a"] };
  const json = { message: '{"a":1}', stream: false, output_schema, session_id: null };
  expect((await api.call("POST", RUNS, { json })).body).toMatchObject({ content: { a: 1 }, content_type: "dict" });
  const { frames } = await api.post(RUNS, { message: "tool", stream_events: "False" });
  expect(namesOf(await collect(frames))).toEqual(["RunStarted", "RunContent", "RunCompleted"]);
});

test("a waiting run names the one it waits on, and a cancel records the stage of each", async () => {
  const api = await startApi();
  const first = (await api.queue("hold", { session_id: "s" })).body;
  await api.held;
  const second = (await api.queue("next", { session_id: "s" })).body;
  const { body } = await api.get(pollPath(second));
  expect(body).toMatchObject({ status: "PENDING", waiting_on: first.run_id });
  expect(body).not.toHaveProperty("content");
  expect((await api.get(`${RUNS}?session_id=s&status=RUNNING`)).body).toMatchObject([{ run_id: first.run_id }]);

  expect((await api.post(runPath(second, "/cancel?session_id=other"))).status).toBe(404);
  expect(await api.post(runPath(second, "/cancel"))).toMatchObject({ status: 200, body: {} });
  expect((await api.get(pollPath(second))).body).toMatchObject({ status: "CANCELLED", cancellation_stage: "PENDING" });
  await api.post(runPath(first, "/cancel"));
  const frames = await collect((await api.post(runPath(first, "/resume"))).frames);
  expect(frames.at(-1)).toMatchObject({ event: "RunCancelled", cancellation_stage: "EXECUTING", content: "held" });
});

test("unknown and mismatched things get AgentOS's answers", async () => {
  const api = await startApi({ agents: [echoAgent({ id: "other" }).agent] });
  const run = (await api.run("hello", { session_id: "s", user_id: "ada" })).body;
  const unknown = { run_id: randomUUID(), session_id: "s" };
  const statuses = async (...calls) => (await Promise.all(calls)).map(({ status }) => status);
  for (const request of [
    () => api.post("/agents/nobody/runs", { message: "hi" }),
    () => api.run("hi", { session_id: "s" }),
    () => api.run("hi", { session_id: "s", user_id: "bob" }),
    () => api.get(pollPath(unknown)),
    () => api.get(pollPath({ ...run, session_id: "t" })),
    () => api.get(pollPath(run).replace("/fn/", "/other/")),
    () => api.get("/agents/other/runs?session_id=s"),
    () => api.get(runPath(unknown, "/resume")),
  ]) {
    expect(await statuses(request()), String(request)).toEqual([404]);
  }
  expect((await api.get("/queue/jobs")).body.meta.total_count).toBe(1);
  expect((await api.get(runPath(run))).body.detail).toMatchObject([{ type: "missing", loc: ["query", "session_id"] }]);
  expect((await api.post(runPath(unknown, "/cancel"))).status).toBe(200);
  expect(await collect((await api.post(runPath(unknown, "/resume"))).frames)).toMatchObject([{ event: "error" }]);
  expect((await api.post(runPath(run, "/continue"), { tools: "[]" })).status).toBe(400);
  expect((await api.post(runPath(run, "/continue"), { session_id: run.session_id })).status).toBe(409);
});

test("a retry with its Idempotency-Key gets the same run in any mode, and another request gets 409", async () => {
  const api = await startApi();
  const key = { "idempotency-key": "k1" };
  const racing = await Promise.all([1, 2, 3, 4].map(() => api.queue("hello", {}, key)));
  const [{ run_id }] = racing.map(({ body }) => body);
  expect(racing.map(({ body }) => body.run_id)).toEqual([run_id, run_id, run_id, run_id]);
  expect((await api.run("hello", {}, key)).body).toMatchObject({ run_id, status: "COMPLETED" });
  expect(await api.queue("hello", {}, key)).toMatchObject({ status: 202, body: { run_id, status: "COMPLETED" } });
  const replayed = await collect((await api.post(RUNS, { message: "hello" }, key)).frames);
  expect(namesOf(replayed)).toEqual(["replay", "RunStarted", "RunContent", "RunCompleted"]);

  for (const change of [{ message: "bye" }, { session_id: "s" }, { metadata: '{"a":1}' }]) {
    expect(await api.queue("hello", change, key)).toMatchObject({
      status: 409,
      body: { error_type: "idempotency_conflict" },
    });
  }
  const tooLong = await api.queue("hello", {}, { "idempotency-key": "k".repeat(513) });
  expect(tooLong).toMatchObject({ status: 422, body: { detail: [{ loc: ["header", "idempotency-key"] }] } });
  const unkeyed = () => api.queue("hello", {}, { "idempotency-key": "" });
  expect((await unkeyed()).body.run_id).not.toBe((await unkeyed()).body.run_id);
});

test("a full queue answers 429 with Retry-After", async () => {
  const api = await startApi({ queue: { maxQueuedPerSession: 1 } });
  await api.queue("hold", { session_id: "s" });
  await api.held;
  await api.queue("waits", { session_id: "s" });
  const { status, headers } = await api.post(RUNS, { message: "too many", session_id: "s" });
  expect([status, headers.get("retry-after")]).toEqual([429, "2"]);
});

test("a run that fails is a 200, and one that never started a 500 with its error", async () => {
  const api = await startApi();
  expect(await api.run("fail")).toMatchObject({
    status: 200,
    body: { status: "ERROR", content: expect.stringContaining("It broke") },
  });
  const unserved = new Service({ db: newDb(), agents: [echoAgent().agent], queue: { unclaimedSeconds: 0.1 } });
  const { status, body } = await apiOn(unserved).run("hello");
  expect({ status, ...body }).toMatchObject({ status: 500, error_type: "run_unclaimed", run_id: expect.any(String) });
});

test("a retried turn shows as a CustomEvent, which old clients know", async () => {
  let attempts = 0;
  const flaky = functionAgent({ id: "flaky", retries: 1, delayBetweenRetries: 0 }, async () => {
    if (attempts++ === 0) throw new Error("Once");
    return { content: "done" };
  });
  const api = await startApi({ agents: [flaky] });
  const frames = await collect((await api.post("/agents/flaky/runs", { message: "go" })).frames);
  expect(frames.find(({ event }) => event === "CustomEvent")).toMatchObject({ name: "RunRetried", reason: "Once" });
  expect(frames.map(({ event_index }) => event_index)).toEqual([...frames.keys()]);
});

test("references, audio, versions and options without effect are refused by name, but empty ones pass", async () => {
  const api = await startApi();
  const refused = {
    images: '[{"url":"http://127.0.0.1:1/a.png"}]',
    audio: "[1]",
    videos: "[1]",
    input_files: "[1]",
    media: "x",
  };
  for (const [name, value] of Object.entries({ ...refused, version: "2", session_state: '{"a":1}', metadata: "[]" })) {
    const { status, body } = await api.run("hi", { [name]: value });
    expect([status, body.detail]).toEqual([400, expect.stringContaining(name)]);
  }
  const upload = (file) => {
    const body = new FormData();
    for (const [name, value] of Object.entries({ message: "hi", stream: "false", files: file })) body.set(name, value);
    return api.call("POST", RUNS, { body });
  };
  expect((await upload(new File(["\0"], "a.mp3", { type: "audio/mpeg" }))).body.detail).toMatch(/audio and video/);
  expect((await upload(new File([], "empty.txt"))).status).toBe(400);
  expect((await api.get("/queue/jobs")).body.data).toEqual([]);
  expect((await upload(new File([], ""))).status).toBe(200);
  expect((await api.run("hi", { images: "[]", dependencies: "{}", version: "" })).status).toBe(200);
});

test("a database outage is a 503, and the server recovers", async () => {
  const proxy = await postgresProxy();
  const api = await startApi({ db: newDb({ url: proxy.url }), queue: { leaseSeconds: 0.3 } });
  const run = (await api.run("hello")).body;
  proxy.cutOff();
  for (const path of ["/sessions", "/queue/stats", pollPath(run)]) expect((await api.get(path)).status).toBe(503);
  expect((await api.post("/databases/all/migrate")).status).toBe(503);
  expect(await api.queue("hello")).toMatchObject({ status: 503, body: { error_type: "database_unavailable" } });
  expect((await api.get("/health")).status).toBe(200);
  proxy.down = false;
  expect((await api.get(pollPath(run))).status).toBe(200);
});
