import { expect, test } from "vitest";
import { collect, functionAgent, startModel } from "../../../../test/support/agents.js";
import { flow } from "../../../../test/support/children.js";
import { faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { namesOf, runPath, startApi } from "../../../../test/support/http.js";
import { languageModel } from "../../../../test/support/providers.js";
import { startReplica } from "../../../../test/support/stored.js";
import { TurnholdClient } from "../../../client/index.js";
import { AgentFactory } from "../../../compose/factory/factory.js";
import { TurnholdError } from "../../../core/errors.js";

const clientOf = (api, faults?) => new TurnholdClient({ url: "http://localhost", fetch: faulty(api, faults) });

/** Fails its first turn, and then answers with its message and its attachments. */
function flaky() {
  let turns = 0;
  return functionAgent({ id: "flaky" }, async ({ prompt, attachments }) => {
    if (turns++ === 0) throw new Error("It broke");
    return { content: [prompt, ...attachments.map(({ content }) => Buffer.from(content))].join(" ") };
  });
}

test("a retry is one new run with the same message and attachments, in each mode and after a lost reply", async () => {
  const api = await startApi({ agents: [flaky()] });
  const faults = [];
  const agent = clientOf(api, faults).agent("flaky");
  const failed = await agent.run({ message: "read", session_id: "s", files: [new File(["inside"], "a.txt")] });
  faults.push(lose);
  const { run_id, content } = (await collect(agent.retryStream(failed))).at(-1);
  expect(content).toBe("read inside");
  const again = (form?) => api.post(`/agents/flaky/runs/${failed.run_id}/retry`, form);
  expect((await again({ stream: false })).body).toMatchObject({ run_id, content, requeued_from: failed.run_id });
  expect(await again({ stream: false, background: true })).toMatchObject({ status: 202, body: { run_id } });
  expect(namesOf(await collect((await again()).frames))).toEqual(["replay", "RunStarted", "RunCompleted"]);
  expect((await api.get("/sessions/s/runs")).body).toHaveLength(2);
});

test("a workflow's run is retried too", async () => {
  const workflow = clientOf(await startApi({ workflows: [flow([{ name: "only", run: flaky() }])] })).workflow("flow");
  const failed = await workflow.run({ message: "go" });
  expect([failed.status, (await workflow.wait(await workflow.retry(failed))).status]).toEqual(["ERROR", "COMPLETED"]);
});

test("a retry is refused for a run that did not fail, and for a field that is wrong or has no effect", async () => {
  const api = await startApi();
  const [done, failed] = [(await api.run("hi")).body, (await api.run("fail")).body];
  const statusOf = async (run, form?) => (await api.post(runPath(run, "/retry"), { stream: false, ...form })).status;
  expect([
    await statusOf(done),
    await statusOf({ run_id: "none" }),
    await statusOf(failed, { session_id: "other" }),
    await statusOf(failed, { message: "another" }),
    await statusOf(failed, { max_tokens: 0 }),
    await statusOf(failed, { max_tokens: 1000 }),
  ]).toEqual([400, 404, 404, 400, 422, 400]);
});

test("a retry is refused when the queue is full", async () => {
  const api = await startApi({ queue: { maxQueueDepth: 1 } });
  const failed = (await api.run("fail")).body;
  await api.queue("hold", { session_id: "s" });
  await api.held;
  await api.queue("waits", { session_id: "s" });
  expect((await api.post(runPath(failed, "/retry"))).status).toBe(429);
});

test("a factory builds a retry from the claims that its own user has now", async () => {
  const factory = ({ trusted: { claims } }) => {
    if (claims.plan === "suspended") throw new TurnholdError("permission_denied", "Suspended.");
    return functionAgent({}, async () => {
      if (claims.plan === "free") throw new Error("Upgrade");
      return { content: claims.plan };
    });
  };
  const { as } = await startReplica({ agents: [new AgentFactory({ id: "built", factory })] });
  const failed = (await (await as("ada", { plan: "free" })).run("/agents/built", "hi")).body;
  const retry = async (sub, claims) =>
    (await as(sub, claims)).send("POST", `/agents/built/runs/${failed.run_id}/retry`, { stream: false });
  expect((await retry("bob", { plan: "gold" })).status).toBe(404);
  expect((await retry("root", { plan: "gold", scopes: ["agent_os:admin"] })).status).toBe(403);
  expect((await retry("ada", { plan: "suspended" })).status).toBe(403);
  expect((await retry("ada", { plan: "gold" })).body).toMatchObject({ user_id: "ada", content: "gold" });
});

test("a stored agent's retry has the version that failed", async () => {
  const replies = [{ status: 400 }];
  const model = await startModel(() => replies.shift());
  const { as } = await startReplica({ registry: { models: { fast: languageModel("anthropic", model) } } });
  const ada = await as("ada");
  await ada.store("agent", "helper", { model: "fast", instructions: "First" });
  const failed = (await ada.run("/agents/helper", "hi")).body;
  await ada.publish("helper", { model: "fast", instructions: "Second" });
  const { body } = await ada.send("POST", `/agents/helper/runs/${failed.run_id}/retry`, { stream: false });
  expect(body).toMatchObject({ status: "COMPLETED", metadata: { agno_component_version: 1 } });
});
