import { expect, test } from "vitest";
import { echoAgent, pollPath, startApi } from "../../../../test/support/http.js";

const idsOf = ({ body }) => body.data.map(({ session_id }) => session_id);

test("sessions are filtered, sorted and paged", async () => {
  const api = await startApi({ agents: [echoAgent({ id: "other" }).agent] });
  await api.run("Cherry pie", { session_id: "a", user_id: "ada" });
  await api.run("apple PIE", { session_id: "b", user_id: "bob" });
  await api.post("/agents/other/runs", { message: "Banana 100%", session_id: "c", stream: false });
  for (const [query, ids] of Object.entries({
    "": "cba",
    "sort_order=asc": "abc",
    "sort_by=session_name&sort_order=asc": "bca",
    "component_id=fn": "ba",
    "user_id=ada": "a",
    "session_name=pie": "ba",
    "session_name=%25": "c",
    "type=team": "",
    "limit=2&page=2": "a",
  })) {
    expect(idsOf(await api.get(`/sessions?${query}`)).join(""), query).toBe(ids);
  }
  const { meta } = (await api.get("/sessions?limit=2&page=9")).body;
  expect(meta).toMatchObject({ page: 9, limit: 2, total_pages: 2, total_count: 3 });
});

test("a session is created, run in, read, changed and deleted, whatever its id holds", async () => {
  const api = await startApi();
  const id = "a/b %2F?é#";
  const path = `/sessions/${encodeURIComponent(id)}`;
  const json = { session_id: id, session_name: "Mine", session_state: { n: 1 }, agent_id: "fn", user_id: null };
  expect(await api.call("POST", "/sessions?type=agent", { json })).toMatchObject({
    status: 201,
    body: { session_id: id },
  });
  expect((await api.call("POST", "/sessions", { json })).status).toBe(409);
  const run = (await api.run("tool", { session_id: id })).body;

  const detail = (await api.get(path)).body;
  expect(detail).toMatchObject({ agent_session_id: id, session_name: "Mine", agent_id: "fn", session_state: { n: 1 } });
  expect(detail.chat_history.map(({ role }) => role)).toEqual(["user", "assistant"]);
  expect((await api.get(`${path}/runs/${run.run_id}`)).body).toMatchObject({ run_input: "tool", user_id: "" });
  const at = run.created_at;
  const counts = {
    [`created_after=${at}&created_before=${at}`]: 1,
    [`created_after=${at + 1}`]: 0,
    "created_before=1": 0,
  };
  for (const [query, count] of Object.entries(counts))
    expect((await api.get(`${path}/runs?${query}`)).body).toHaveLength(count);
  for (const query of ["user_id=bob", "type=team"]) expect((await api.get(`${path}?${query}`)).status).toBe(404);

  await api.call("POST", `${path}/rename`, { json: { session_name: "Ours" } });
  const patched = await api.call("PATCH", path, { json: { metadata: { m: 1 }, summary: { summary: "s" } } });
  const expected = {
    session_name: "Ours",
    session_state: { n: 1 },
    metadata: { m: 1 },
    session_summary: { summary: "s" },
  };
  expect(patched.body).toMatchObject(expected);

  for (const _ of ["there", "gone"]) expect((await api.call("DELETE", path)).status).toBe(204);
  for (const gone of [path, `${path}/runs`, pollPath(run)]) expect((await api.get(gone)).status).toBe(404);
});

test("deleting in bulk or by user removes those sessions and no others", async () => {
  const api = await startApi();
  for (const [session_id, user_id] of [
    ["a", "ada"],
    ["b", "ada"],
    ["c", "bob"],
    ["d", "bob"],
  ]) {
    await api.run("hi", { session_id, user_id });
  }
  expect((await api.call("DELETE", "/sessions?user_id=ada")).status).toBe(422);
  await api.call("DELETE", "/sessions?user_id=ada", { json: { session_ids: [] } });
  await api.call("DELETE", "/sessions?user_id=ada", { json: { session_ids: ["c"] } });
  expect(idsOf(await api.get("/sessions"))).toHaveLength(4);
  await api.call("DELETE", "/sessions", { json: { session_ids: ["c", "none"], session_types: ["agent", "agent"] } });
  expect((await api.call("DELETE", "/users/ada/sessions")).status).toBe(204);
  expect(idsOf(await api.get("/sessions"))).toEqual(["d"]);
});
