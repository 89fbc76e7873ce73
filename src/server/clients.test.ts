import { expect, test } from "vitest";
import { collect, startModel } from "../../test/support/agents.js";
import { member } from "../../test/support/children.js";
import { RUNS, startApi } from "../../test/support/http.js";
import { languageModel } from "../../test/support/providers.js";
import { Team } from "../compose/team/team.js";

const AWKWARD = 'tool }{ "quoted\\" \u2028 \u2029 \u0085 \u001c data: {';

/** As agent-ui reads a stream: it ignores the framing, and takes each balanced pair of braces for an event. */
function scanForObjects(text) {
  const objects = [];
  let [depth, start] = [0, text.indexOf("{")];
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[{}]/gs)) {
    if (token === "{" && depth++ === 0) start = index;
    if (token === "}" && --depth === 0) objects.push(JSON.parse(text.slice(start, index + 1)));
  }
  return objects;
}

test("agent-ui, on its own origin, can list agents, chat, reload the chat and delete it", async () => {
  const url = await (await startApi({ keepAliveSeconds: 0.001 })).listen();
  const origin = "http://localhost:3000";
  async function send(path, init = { headers: { "content-type": "application/json" } }) {
    const asked = { origin, "access-control-request-method": "GET", "access-control-request-headers": "content-type" };
    const preflight = await fetch(url + path, { method: "OPTIONS", headers: asked });
    expect([preflight.status, preflight.headers.get("access-control-allow-headers")]).toEqual([204, "content-type"]);
    const response = await fetch(url + path, {
      ...init,
      headers: { ...init.headers, origin, "sec-fetch-site": "cross-site" },
    });
    expect([response.ok, response.headers.get("access-control-allow-origin")]).toEqual([true, origin]);
    return response;
  }
  await send("/health");
  expect(await (await send("/teams")).json()).toEqual([]);
  const [agent] = await (await send("/agents")).json();
  expect(agent).toMatchObject({
    id: "fn",
    name: "fn",
    db_id: expect.any(String),
    model: { model: expect.any(String) },
  });

  const body = new FormData();
  for (const [name, value] of Object.entries({ message: AWKWARD, stream: "true", session_id: "" }))
    body.append(name, value);
  const events = scanForObjects(await (await send(RUNS, { method: "POST", body })).text());
  expect(events).toHaveLength(5);
  expect(events.filter((event) => !event.event || "data" in event)).toEqual([]);
  const [{ session_id, created_at }] = events;
  expect([typeof session_id, typeof created_at]).toEqual(["string", "number"]);
  expect(events.at(-1)).toMatchObject({ event: "RunCompleted", content: AWKWARD });

  const { data } = await (await send("/sessions?type=agent&component_id=fn&db_id=")).json();
  expect(data).toMatchObject([{ session_id, session_name: AWKWARD }]);
  const runs = await (await send(`/sessions/${session_id}/runs?type=agent&db_id=${agent.db_id}`)).json();
  expect(runs).toMatchObject([{ run_input: AWKWARD, content: AWKWARD, tools: [{ tool_call_id: "t1" }] }]);
  await send(`/sessions/${session_id}?db_id=${agent.db_id}`, { method: "DELETE" });
});

test("agent-ui keeps a team's chat through delegations, since every event has the team's session", async () => {
  const model = languageModel("anthropic", await startModel());
  const inner = new Team({ id: "inner", model, members: [member("coder")] });
  const api = await startApi({ teams: [new Team({ id: "dev", model, members: [inner], storeEvents: true })] });
  const delegate = (member_id, task) => `@ delegate_task_to_member ${JSON.stringify({ member_id, task })}`;
  const message = delegate("inner", delegate("coder", "write"));
  const send = async (session_id) => collect((await api.post("/teams/dev/runs", { message, session_id })).frames);

  const first = await send("");
  const adopted = first.findLast(({ event }) => event.endsWith("RunStarted")).session_id;
  const second = await send(adopted);
  const path = `/teams/dev/runs/${second[0].run_id}`;
  const [, ...resumed] = await collect((await api.post(`${path}/resume`)).frames);
  const { events: stored, member_responses } = (await api.get(`${path}?session_id=${adopted}`)).body;
  const [middle, [deepest]] = [member_responses[0], member_responses[0].member_responses];
  for (const events of [first, second, resumed, stored]) {
    const sessions = events.map((it) => [it.nested_depth, it.session_id, it.child_session_id].join());
    expect([...new Set(sessions)]).toEqual([
      `0,${adopted},`,
      `1,${adopted},${middle.session_id}`,
      `2,${adopted},${deepest.session_id}`,
    ]);
  }

  // It shows the last completion's content, and on a reload the team's own runs.
  const answered = { run_input: message, content: second.at(-1).content, tools: [{ tool_call_error: false }] };
  expect((await api.get("/sessions?type=team&component_id=dev")).body.data).toMatchObject([{ session_id: adopted }]);
  expect((await api.get(`/sessions/${adopted}/runs?type=team`)).body).toMatchObject([{}, answered]);
});

test("the Python client finds whole events on data lines, and the fields that its validators require", async () => {
  const api = await startApi();
  const url = await api.listen();
  const body = new URLSearchParams({ message: AWKWARD, stream: "true", session_id: "s", stream_events: "True" });
  const text = await (await fetch(url + RUNS, { method: "POST", body })).text();
  const pythonLineBreaks = [..."\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"];
  const lines = pythonLineBreaks.reduce((all, mark) => all.flatMap((line) => line.split(mark)), [text]);
  const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
  expect(events.at(-1)).toMatchObject({ event: "RunCompleted", content: AWKWARD });

  const config = (await api.get("/config")).body;
  expect(config).toMatchObject({
    os_id: "turnhold",
    databases: ["postgres"],
    teams: [],
    workflows: [],
    interfaces: [],
  });
  const page = await api.get("/sessions?limit=20&page=1&sort_by=created_at&sort_order=desc&table=sessions");
  expect(page.body.data).toHaveLength(1);
  const detail = (await api.get("/sessions/s")).body;
  expect(detail).toMatchObject({ agent_session_id: "s", session_id: "s", session_name: AWKWARD, agent_id: "fn" });
  const [summary] = (await api.get("/sessions/s/runs")).body;
  expect([summary.run_id, summary.team_id, summary.workflow_id]).toEqual([events[0].run_id, undefined, undefined]);
  expect((await fetch(`${url}${RUNS}/${summary.run_id}/cancel`, { method: "POST" })).status).toBe(200);
});
