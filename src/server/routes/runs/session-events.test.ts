import { expect, test } from "vitest";
import { collect } from "../../../../test/support/agents.js";
import { flow, member } from "../../../../test/support/children.js";
import { JWT, namesOf, signedIn, startApi } from "../../../../test/support/http.js";

/** Ada's session "s", in which a step of a nested workflow is at work. */
async function start() {
  const coder = member("coder");
  const inner = flow([{ name: "write", run: coder }], { id: "inner" });
  const api = await startApi({ jwt: JWT, workflows: [flow([{ name: "nested", run: inner }])] });
  const ada = await signedIn({ sub: "ada", scopes: ["workflows:run", "agents:run", "sessions:read"] });
  await api.post("/workflows/flow/runs", { message: "hold", session_id: "s", stream: false, background: true }, ada);
  await coder.held;
  const [{ runId, sessionId }] = coder.turns;
  const follow = (session, headers = ada) => api.get(`/sessions/${session}/runs/${runId}/events`, headers);
  return { api, ada, coder, sessionId, follow };
}

test("a step's run is followed live under its own session, and by a reader of only the session that it works for", async () => {
  const { coder, sessionId, follow } = await start();
  const streams = [
    await follow(sessionId),
    await follow("s", await signedIn({ sub: "ada", scopes: ["sessions:s:read"] })),
  ];
  coder.release();
  for (const { frames } of streams) {
    const events = (await collect(frames)).filter((frame) => "event_index" in frame);
    expect(namesOf(events)).toEqual(["RunStarted", "RunContent", "RunCompleted"]);
  }
});

test("a step's run is not found by another user, nor under a session that it does not work for", async () => {
  const { api, ada, sessionId, follow } = await start();
  await api.run("hello", { session_id: "other" }, ada);
  const bob = await signedIn({ sub: "bob", scopes: ["sessions:read"] });
  const answers = [await follow("other"), await follow(sessionId, bob), await follow("s", bob)];
  expect(answers.map(({ status }) => status)).toEqual([404, 404, 404]);
});

test("a reader who has had a finished run's last event is told not to come again", async () => {
  const { ada, coder, sessionId, follow } = await start();
  coder.release();
  const last = (await collect((await follow(sessionId)).frames)).findLast(
    (frame) => "event_index" in frame,
  ).event_index;
  const after = (index) => follow(sessionId, { ...ada, "last-event-id": String(index) });
  expect([(await after(last - 1)).status, (await after(last)).status]).toEqual([200, 204]);
});
