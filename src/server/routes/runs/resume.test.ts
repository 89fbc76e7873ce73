import { getEventListeners, once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { collect, eventually, functionAgent } from "../../../../test/support/agents.js";
import { namesOf, pollPath, RUNS, runPath, startApi } from "../../../../test/support/http.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";

const indexesOf = (frames) => frames.flatMap(({ event_index }) => event_index ?? []);

test("a finished run is replayed from every index, by form, query or Last-Event-ID", async () => {
  const api = await startApi();
  const path = runPath((await api.run("tool")).body, "/resume");
  for (const last of [-1, 0, 1, 2, 3, 4, 99]) {
    const rest = [0, 1, 2, 3, 4].filter((index) => index > last);
    for (const resume of [
      () => api.post(path, { last_event_index: last }),
      () => api.get(`${path}?last_event_index=${last}`),
      () => api.post(path, { last_event_index: 0 }, { "last-event-id": `${last}` }),
    ]) {
      const [replay, ...events] = await collect((await resume()).frames);
      expect(replay).toMatchObject({ event: "replay", status: "COMPLETED", total_events: rest.length });
      expect(indexesOf(events)).toEqual(rest);
    }
  }
  // What makes an EventSource stop reconnecting.
  expect((await api.get(path, { "last-event-id": "4" })).status).toBe(204);
  expect(indexesOf(await collect((await api.get(path, { "last-event-id": "3" })).frames))).toEqual([4]);
});

test("a live run gives catch_up, the missed events, subscribed, and then the rest", async () => {
  const api = await startApi();
  const original = (await api.post(RUNS, { message: "hold" })).frames;
  await original.next();
  const path = runPath((await original.next()).value, "/resume");
  const [behind, level] = [await api.post(path), await api.post(path, { last_event_index: 1 })];
  expect((await level.frames.next()).value).toMatchObject({ event: "subscribed", current_event_count: 2 });
  const frames = await collect(behind.frames, ({ event }) => event === "subscribed" && api.release());
  expect(namesOf(frames)).toEqual(["catch_up", "RunStarted", "RunContent", "subscribed", "RunContent", "RunCompleted"]);
  expect(frames[0]).toMatchObject({ status: "running", missed_events: 2 });
  expect(indexesOf(await collect(level.frames))).toEqual([2, 3]);
});

test("events past their retention give stream_expired, and the run stays", async () => {
  const api = await startApi({ queue: { retentionSeconds: 0.05 } });
  const run = (await api.run("hello")).body;
  await eventually(async () => {
    const frames = await collect((await api.post(runPath(run, "/resume"))).frames);
    expect(frames).toMatchObject([{ event: "stream_expired", status: "COMPLETED" }]);
  });
  expect((await api.get(pollPath(run))).body.content).toBe("hello");
});

test("deleting a session ends its open stream with an error frame", async () => {
  const api = await startApi();
  const { frames } = await api.post(RUNS, { message: "hold", session_id: "s" });
  const all = await collect(frames, ({ event }) => event === "RunContent" && api.call("DELETE", "/sessions/s"));
  expect(all.at(-1)).toMatchObject({ event: "error", error_type: "run_not_found" });
});

test("closing ends streams cleanly, tells those who wait which run is theirs, and cancels nothing", async () => {
  const api = await startApi();
  const { frames } = await api.post(RUNS, { message: "hold", session_id: "s" });
  const waiting = api.run("behind", { session_id: "s" });
  const seen = await collect(frames, ({ event }) => event === "RunContent" && api.closing.abort());
  expect(namesOf(seen)).toEqual(["RunStarted", "RunContent"]);
  const { status, body } = await waiting;
  expect(status).toBe(503);
  api.release();
  await eventually(async () => expect((await api.get(pollPath(body))).body.status).toBe("COMPLETED"));
});

test("over a socket, a waiting stream gets its headers and comments, and a disconnect frees it but not the run", async () => {
  const api = await startApi({ keepAliveSeconds: 0.02 });
  const url = await api.listen();
  const queue = await api.service.queue();
  const [follow, wait] = [vi.spyOn(queue.watch, "follow"), vi.spyOn(queue.watch, "rest")];
  await api.queue("hold", { session_id: "s" });
  const client = new AbortController();
  const send = (stream) =>
    fetch(url + RUNS, {
      method: "POST",
      body: new URLSearchParams({ message: "behind", session_id: "s", stream }),
      signal: client.signal,
    });
  const response = await send(true);
  expect(response.headers.get("content-type")).toBe("text/event-stream; charset=utf-8");
  expect(Buffer.from((await response.body.getReader().read()).value).toString()).toMatch(/^(: keepalive\n\n)+$/);
  const foreground = send(false).catch(() => {});
  await eventually(() => expect(wait).toHaveBeenCalled());

  client.abort();
  await foreground;
  const signals = [follow.mock.calls[0][1].signal, wait.mock.calls[0][1]];
  await eventually(() => expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]));
  expect(await follow.mock.results[0].value.next()).toEqual({ done: true, value: undefined });
  expect(getEventListeners(api.closing.signal, "abort")).toHaveLength(1);
  api.release();
  await eventually(async () => expect((await api.get(`${RUNS}?session_id=s&status=COMPLETED`)).body).toHaveLength(3));
});

test(
  "a reader that stops reading holds back only itself, and the server reads no further ahead than the socket takes",
  ALL_ONLY,
  async () => {
    const CALLS = 200;
    const loud = functionAgent({ id: "loud" }, async ({ emit }) => {
      for (let n = 0; n < CALLS; n++) {
        await emit({ type: "toolStarted", id: `t${n}`, name: "cat", args: {} });
        await emit({ type: "toolCompleted", id: `t${n}`, result: "x".repeat(100_000), isError: false });
      }
      return { content: "done" };
    });
    const api = await startApi({ agents: [loud] });
    const url = await api.listen();
    const queue = await api.service.queue();
    const follow = queue.watch.follow.bind(queue.watch);
    let pulled = 0;
    vi.spyOn(queue.watch, "follow").mockImplementationOnce(async function* (...args) {
      for await (const event of follow(...args)) {
        pulled++;
        yield event;
      }
    });
    const headers = { "content-type": "application/json" };
    const [stalled] = await once(
      request(`${url}/agents/loud/runs`, { method: "POST", headers }).end('{"message":"go"}'),
      "response",
    );
    const other = await fetch(`${url}/agents/loud/runs/${stalled.headers["x-run-id"]}/resume`);
    expect(await other.text()).toContain("event: RunCompleted");
    expect(pulled).toBeLessThan(CALLS * 1.5);
    expect((await text(stalled)).match(/^id: \d+$/gm)).toHaveLength(CALLS * 2 + 2);
  },
);
