import { build } from "esbuild";
import { expect, test } from "vitest";
import { collect, functionAgent } from "../../test/support/agents.js";
import { cutAfter, faulty, lose } from "../../test/support/faulty-fetch.js";
import { apiOn, namesOf, startApi } from "../../test/support/http.js";
import { Workflow } from "../index.js";
import { TurnholdClient, TurnholdError } from "./index.js";

const NOWHERE = "http://localhost";
const clientOf = (fetch, options = {}) => new TurnholdClient({ url: NOWHERE, fetch, ...options });
const indexesOf = (events) => events.map(({ event_index }) => event_index);
const TOOL_RUN = ["RunStarted", "ToolCallStarted", "ToolCallCompleted", "RunContent", "RunCompleted"];

test("a run is made once and its events come once, though its first answer is lost and each stream is cut", async () => {
  const api = await startApi();
  const badGateway = () => new Response("<h1>Bad Gateway</h1>", { status: 502 });
  const faults = [lose, badGateway, undefined, ...[2, 2.5, 2.5, 2].map(cutAfter)];
  const client = clientOf(faulty(api, faults));
  const events = await collect(client.agent("fn").stream({ message: "tool é😀" }));
  expect(faults).toEqual([]);
  expect(namesOf(events)).toEqual(TOOL_RUN);
  expect(indexesOf(events)).toEqual([0, 1, 2, 3, 4]);
  expect((await client.queue.list()).data).toMatchObject([{ id: events[0].run_id, status: "completed" }]);
  expect(indexesOf(await collect(client.agent("fn").resume(events[0], { lastEventIndex: 2 })))).toEqual([3, 4]);
  expect(await collect(client.agent("fn").resume(events[0], { lastEventIndex: 4 }))).toEqual([]);
});

test("a stream outlasts a silent connection and a replica that closes, with a fresh token each time", async () => {
  const first = await startApi({ securityKey: "one" });
  const second = apiOn(first.service, { securityKey: "two" });
  let [api, token] = [first, "one"];
  const retried = [];
  const silent = (_send, { signal }) => new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
  const faults = [undefined, silent];
  const client = clientOf((url, init) => faulty(api, faults)(url, init), {
    token: async () => token,
    silenceSeconds: 0.3,
    onRetry: ({ message }) => retried.push(message),
  });
  const events = await collect(client.agent("fn").stream({ message: "hold" }), ({ content }) => {
    if (content !== "held") return;
    [api, token] = [second, "two"];
    first.closing.abort();
    first.release();
  });
  expect(indexesOf(events)).toEqual([0, 1, 2, 3]);
  expect(retried[0]).toContain("fell silent");
});

test("an abort leaves the run going, cancel ends it, and an operator can repeat it", async () => {
  const api = await startApi({ basePath: "/v1" });
  const client = new TurnholdClient({ url: `${await api.listen()}/v1/` });
  const agent = client.agent("fn");
  const session_id = "a/b?c#d %é";
  const held = await agent.submit({ message: "hold", session_id });
  const leave = new AbortController();
  const following = collect(agent.resume(held, leave), ({ content }) => content === "held" && leave.abort("left"));
  await expect(following).rejects.toBe("left");
  const next = await agent.submit({ message: "next", session_id }, { idempotencyKey: "k" });
  expect(await agent.get(next)).toMatchObject({ status: "PENDING", waiting_on: held.run_id });
  await agent.cancel(held);
  expect(await agent.wait(held)).toMatchObject({ status: "CANCELLED", content: "held" });
  const again = await agent.run({ message: "next", session_id }, { idempotencyKey: "k" });
  expect(again).toMatchObject({ run_id: next.run_id, status: "COMPLETED" });

  api.release();
  const { id } = await client.queue.requeue(held.run_id);
  await agent.wait({ run_id: id, session_id });
  expect((await client.queue.list({ status: ["cancelled", "failed"] })).data).toMatchObject([{ id: held.run_id }]);
  expect(await client.sessions.runs(session_id)).toHaveLength(3);
  await client.sessions.update(session_id, { session_name: "Renamed" });
  expect((await client.sessions.list({ session_name: "name" })).data).toMatchObject([{ session_id }]);
  await client.sessions.delete(session_id);
  await expect(client.sessions.get(session_id)).rejects.toMatchObject({ code: "session_not_found", status: 404 });
});

test("attachments and the message beside them arrive byte for byte", async () => {
  const reader = functionAgent({ id: "reader" }, async ({ prompt, attachments, metadata }) => ({
    content: JSON.stringify([prompt, metadata, attachments.map(({ name, content }) => [name, [...content]])]),
  }));
  const client = clientOf(faulty(await startApi({ agents: [reader] }), [lose]));
  const files = [new File([Uint8Array.of(255, 13, 0)], 'résumé "1".txt', { type: "text/plain" }), new Blob(["a"])];
  const { content } = await client.agent("reader").run({ message: "a\nb\r", files, metadata: { n: 1 } });
  const received = [
    ["résumé _1_.txt", [255, 13, 0]],
    ["file", [97]],
  ];
  expect(JSON.parse(content)).toEqual(["a\nb\r", { n: 1 }, received]);
});

test("a stream passes its children's ends, stops at a pause, and goes on through one whose answer's reply is lost", async () => {
  const child = functionAgent({ id: "child" }, async ({ prompt }) => ({ content: prompt }));
  const steps = [
    { name: "draft", run: child },
    { name: "ask", approval: "Sure?" },
    { name: "finish", run: () => "shipped" },
  ];
  const faults = [];
  const client = clientOf(faulty(await startApi({ workflows: [new Workflow({ id: "ship", steps })] }), faults));
  const ship = client.workflow((await client.workflows())[0].id);
  const before = await collect(ship.stream({ message: "go" }));
  const paused = before.at(-1);
  expect(namesOf(before)).toContain("RunCompleted");
  expect(paused.event).toBe("WorkflowPaused");
  const [{ tool_call_id }] = paused.tools;
  const events = await collect(ship.resume(paused), async ({ event }) => {
    if (event !== "WorkflowPaused") return;
    faults.push(lose);
    await ship.continue(paused, [{ tool_call_id, confirmed: true }]);
  });
  expect(indexesOf(events)).toEqual([...events.keys()]);
  expect(events.at(-1)).toMatchObject({ event: "WorkflowCompleted", content: "shipped" });
  faults.push(lose);
  await expect(ship.continue(paused, [{ tool_call_id, confirmed: false }])).rejects.toMatchObject({ status: 409 });
});

test("each failure is a TurnholdError with a code, and only what is safe is repeated", async () => {
  const api = await startApi({ securityKey: "key" });
  const faults = [];
  const client = clientOf(faulty(api, faults), { token: "key" });
  const page = async () => new Response("<p>", { headers: { "content-type": "text/html" } });
  const down = () => Promise.reject(new TypeError("fetch failed", { cause: new Error("ECONNREFUSED") }));
  for (const [call, code, message] of [
    [() => clientOf(faulty(api)).agents(), "unauthenticated", ""],
    [() => client.agent("none").run({ message: "hi" }), "component_not_found", "none"],
    [() => client.agent("fn").run({ message: " " }), "invalid_request", "message: must not be blank"],
    [() => collect(client.agent("fn").resume({ run_id: crypto.randomUUID() })), "run_not_found", ""],
    [() => client.sessions.delete(".."), "invalid_request", "cannot be an id"],
    [() => clientOf(down, { token: "a\nb" }).info(), "invalid_request", "token"],
    [() => clientOf(page).info(), "server_unreachable", "text/html"],
    [() => clientOf(down, { retrySeconds: 0.3 }).info(), "server_unreachable", "ECONNREFUSED"],
    [async () => new TurnholdClient({ url: "localhost:7777" }), "invalid_settings", "http://"],
  ]) {
    const error = await call().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(TurnholdError);
    expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
  }

  const failed = await client.agent("fn").run({ message: "fail" });
  expect(failed.status).toBe("ERROR");
  faults.push(lose);
  expect(await client.queue.requeue(failed.run_id, { force: true })).toMatchObject({ requeued_from: failed.run_id });
  expect((await client.queue.list()).data).toHaveLength(2);
  faults.push(lose);
  await client.sessions.create({ agent_id: "fn", session_name: "Once" });
  expect((await client.sessions.list({ session_name: "Once" })).data).toHaveLength(1);
});

test("a browser's bundle of the client has one package in it, and nothing of Node's", async () => {
  const entryPoints = [`${import.meta.dirname}/index.ts`];
  const { metafile } = await build({ entryPoints, bundle: true, platform: "browser", write: false, metafile: true });
  const packages = Object.keys(metafile.inputs).flatMap((path) => /node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
  expect([...new Set(packages)]).toEqual(["eventsource-parser"]);
});
