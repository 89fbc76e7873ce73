import { expect, test } from "vitest";
import { RUNS, startApi } from "../../../../test/support/http.js";
import { TurnholdClient } from "../../../client/index.js";

async function withRuns(messages, options?) {
  const api = await startApi(options);
  for (const message of messages) await api.run(message, { session_id: "s" });
  return api;
}

const inputsOf = (runs) => runs.map(({ run_input }) => run_input).join("");
const linkOf = ({ headers }, relation) => headers.get("link")?.match(new RegExp(`<([^>]*)>; rel="${relation}"`))?.[1];

test.each(["/sessions/s/runs?type=agent", `${RUNS}?session_id=s`])("%s has every run, or a page", async (path) => {
  const api = await withRuns(["a", "b", "fail", "d", "e"]);
  for (const [query, inputs] of Object.entries({
    "": "abfailde",
    "limit=2": "de",
    "limit=2&page=2": "bfail",
    "limit=2&page=3": "a",
    "limit=2&page=4": "",
    "page=1": "abfailde",
    "limit=2&before_run_index=3": "ab",
    "limit=2&after_run_index=1": "bfail",
    "after_run_index=1&before_run_index=5&limit=1": "d",
    "after_run_index=5": "",
  })) {
    const { body, headers } = await api.get(`${path}&${query}`);
    expect([inputsOf(body), headers.get("x-total-count")], query).toEqual([inputs, "5"]);
  }
  const failed = await api.get(`${path}&status=error&status=PAUSED`);
  expect([inputsOf(failed.body), failed.headers.get("x-total-count")]).toEqual(["fail", "1"]);
  expect((await api.get(`${path}&page=0`)).status).toBe(422);
});

test("links keep the filter, and new runs do not move them", async () => {
  const api = await withRuns(["a", "b", "fail", "d", "e"]);
  const newest = await api.get(`${RUNS}?session_id=s&status=COMPLETED&limit=2`);
  expect(linkOf(newest, "prev")).toBeUndefined();
  await api.run("f", { session_id: "s" });
  const older = await api.get(RUNS + linkOf(newest, "next"));
  expect([inputsOf(older.body), linkOf(older, "next")]).toEqual(["ab", undefined]);
  expect(inputsOf((await api.get(RUNS + linkOf(older, "prev"))).body)).toBe("de");
});

test("a page of another origin can read the headers", async () => {
  const origin = "https://app.example";
  const api = await withRuns(["a"], { allowedOrigins: [origin] });
  const { headers } = await api.get("/sessions/s/runs", { origin });
  expect(headers.get("access-control-expose-headers").split(", ")).toEqual(
    expect.arrayContaining(["Link", "X-Total-Count"]),
  );
});

test("a session with more runs than are found at once is listed whole, and so is its conversation", async () => {
  const api = await withRuns(["a"]);
  await api.db.sql(`
    INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, keeps_events, finished_at)
      SELECT gen_random_uuid(), 's', lane_id, n, status, request, result, false, now() FROM runs, generate_series(2, 1001) n;
    UPDATE sessions SET last_seq = 1001`);
  const indexes = (await api.get("/sessions/s/runs")).body.map(({ run_index }) => run_index);
  expect(indexes).toEqual(Array.from({ length: 1001 }, (_, at) => at + 1));
  expect((await api.get("/sessions/s")).body.chat_history).toHaveLength(2002);
});

test("the typed client goes from page to page", async () => {
  const api = await withRuns(["a", "b", "tool"]);
  const { sessions } = new TurnholdClient({
    url: "http://localhost",
    fetch: (...call) => api.app.fetch(new Request(...call)),
  });
  const newest = await sessions.runPage("s", { limit: 2, outline: true });
  expect(newest).toMatchObject({
    total: 3,
    newer: undefined,
    runs: [{ content: "b" }, { content: "tool", tools: [] }],
  });
  const older = await sessions.runPage("s", newest.older);
  expect([inputsOf(older.runs), older.older]).toEqual(["a", undefined]);
  expect((await sessions.runPage("s", older.newer)).runs).toEqual(newest.runs);
});
