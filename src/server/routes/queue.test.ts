import { expect, test } from "vitest";
import { functionAgent, gate, untilAborted } from "../../../test/support/agents.js";
import { faulty } from "../../../test/support/faulty-fetch.js";
import { startApi } from "../../../test/support/http.js";
import { TurnholdClient } from "../../client/index.js";
import { Workflow } from "../../compose/workflow/workflow.js";

test("an operator lists jobs, reads one, and requeues only what failed or was cancelled", async () => {
  const api = await startApi();
  const done = (await api.run("hello", { user_id: "ada" }, { "idempotency-key": "k" })).body;
  const failed = (await api.run("fail")).body;
  await api.queue("hold", { session_id: "s" });
  await api.held;
  await api.queue("waits", { session_id: "s" });

  const states = async (query) => (await api.get(`/queue/jobs?${query}`)).body.data.map(({ status }) => status);
  expect(await states("")).toEqual(["queued", "running", "failed", "completed"]);
  expect(await states("status=failed&status=queued&sort_order=asc")).toEqual(["failed", "queued"]);
  expect(await states("limit=1&page=2")).toEqual(["running"]);
  expect((await api.get("/queue/jobs?status=lost")).status).toBe(400);
  expect((await api.get("/queue/stats")).body).toEqual({
    counts: { queued: 1, running: 1, failed: 1, completed: 1 },
    oldest_queued_age_seconds: expect.any(Number),
  });
  expect((await api.get(`/queue/jobs/${done.run_id}`)).body).toMatchObject({
    user_id: "ada",
    idempotency_key: "k",
    payload: { input: "hello", session_seq: 1 },
    error: null,
  });
  expect((await api.get("/queue/jobs/nonsense")).status).toBe(404);

  expect((await api.post(`/queue/jobs/${done.run_id}/requeue`)).status).toBe(400);
  expect((await api.post(`/queue/jobs/${failed.run_id}/requeue`)).status).toBe(409);
  const again = (await api.post(`/queue/jobs/${failed.run_id}/requeue?force=true&clear_cancellation=true`)).body;
  expect(again).toMatchObject({
    requeued_from: failed.run_id,
    session_id: failed.session_id,
    payload: { session_seq: 2 },
  });
});

test("an operator cancels the run of a member, which has no routes of its own", async () => {
  const started = gate();
  const agent = functionAgent({ id: "member" }, async ({ signal }) => {
    started.open();
    await untilAborted(signal);
    return { content: "" };
  });
  const api = await startApi({ workflows: [new Workflow({ id: "w", steps: [{ name: "only", run: agent }] })] });
  const client = new TurnholdClient({ url: "http://localhost", fetch: faulty(api) });
  const parent = client.workflow("w").run({ message: "go" });
  await started.opened;
  const { id } = (await client.queue.list()).data.find(({ component_id }) => component_id === "member");
  expect((await api.post(`/agents/member/runs/${id}/cancel`)).status).toBe(404);
  await client.queue.cancel(id);
  expect((await parent).status).toBe("ERROR");
  expect(await client.queue.cancel(id)).toMatchObject({ id, status: "cancelled" });
  expect((await api.post("/queue/jobs/nonsense/cancel")).status).toBe(404);
});

test("the migrate routes report the schema's version, and refuse another target or a newer schema", async () => {
  const api = await startApi();
  const { version } = await api.db.migrate();
  const { os_database } = (await api.get("/config")).body;
  const byId = await api.call("POST", `/databases/${os_database}/migrate`, { json: { target_version: null } });
  expect([byId.body.version, (await api.post("/databases/all/migrate")).body.version]).toEqual([version, version]);
  expect((await api.post("/databases/all/migrate?target_version=2.0.0")).body.detail).toContain("target_version");
  expect((await api.post("/databases/other/migrate")).status).toBe(404);
  await api.db.sql("UPDATE turnhold SET version = version + 1");
  expect(await api.post("/databases/all/migrate")).toMatchObject({
    status: 503,
    body: { error_type: "schema_incompatible" },
  });
});
