import { expect, test } from "vitest";
import { collect, startModel } from "../../../../test/support/agents.js";
import { flow, member } from "../../../../test/support/children.js";
import { JWT, namesOf, signedIn, startApi } from "../../../../test/support/http.js";
import { languageModel } from "../../../../test/support/providers.js";
import { Team } from "../../../compose/team/team.js";

const RUNS = "/workflows/flow/runs";

function ship() {
  const coder = member("coder", { name: "Coder" });
  const parallel = [
    { name: "write", run: coder },
    { name: "ok", approval: "Ship it?" },
  ];
  const loop = [{ name: "maybe", if: () => true, steps: [{ name: "count", run: () => ({ n: 1 }) }] }];
  const steps = [
    { name: "both", parallel },
    { name: "rounds", loop, maxIterations: 1 },
  ];
  return flow(steps, { name: "Ship", storeEvents: true, eventsToSkip: ["ChildEvent"] });
}

test("a workflow is discovered, run, answered, polled and listed in AgentOS's shapes", async () => {
  const api = await startApi({ workflows: [ship()] });
  expect((await api.get("/info")).body).toMatchObject({ agent_count: 1, workflow_count: 1 });
  expect((await api.get("/config")).body.workflows).toMatchObject([{ id: "flow", name: "Ship" }]);
  expect((await api.get("/workflows/flow")).body.steps[0]).toMatchObject({
    type: "Parallel",
    steps: [{ agent_id: "coder" }, {}],
  });

  const before = await collect((await api.post(RUNS, { message: "ask", session_id: "s" })).frames);
  const { run_id, step_requirements } = structuredClone(before.at(-1));
  const started = before.find(({ event }) => event === "RunStarted");
  expect(started).toMatchObject({
    agent_name: "Coder",
    nested_depth: 1,
    workflow_run_id: run_id,
    step_id: "both/write",
  });
  expect(step_requirements).toMatchObject([
    { step_id: "both/ok", requires_confirmation: true, confirmation_message: "Ship it?" },
    { step_id: "both/write", requires_executor_input: true, executor_run_id: started.run_id },
  ]);
  const poll = async () => (await api.get(`${RUNS}/${run_id}?session_id=s`)).body;
  expect(await poll()).toMatchObject({ status: "PAUSED", workflow_name: "Ship", step_requirements: [{}, {}] });
  expect((await api.get("/sessions?status=PAUSED")).body.data).toMatchObject([{ workflow_id: "flow", run_count: 1 }]);

  const answer = () =>
    api.post(`${RUNS}/${run_id}/continue`, { session_id: "s", step_requirements: JSON.stringify(step_requirements) });
  step_requirements[0].confirmed = true;
  expect((await answer()).status).toBe(400);
  step_requirements[1].executor_requirements[0].tool_execution.confirmed = true;
  const all = [...before, ...(await collect((await answer()).frames))];
  expect(all.map(({ event_index }) => event_index)).toEqual([...all.keys()]);
  expect(namesOf(all.filter(({ nested_depth }) => nested_depth === 0)).join(" ")).toBe(
    "WorkflowStarted ParallelExecutionStarted StepStarted StepStarted StepPaused WorkflowPaused StepContinued " +
      "StepCompleted StepCompleted ParallelExecutionCompleted LoopExecutionStarted LoopIterationStarted " +
      "ConditionExecutionStarted StepStarted StepCompleted ConditionExecutionCompleted LoopIterationCompleted " +
      "LoopExecutionCompleted WorkflowCompleted",
  );
  expect((await collect((await api.post(`${RUNS}/${run_id}/resume`)).frames)).slice(1)).toEqual(all);

  const run = await poll();
  expect(run).toMatchObject({
    content: { n: 1 },
    step_executor_runs: [{ agent_name: "Coder", parent_run_id: run_id }],
  });
  expect(run.events).toEqual(all.filter(({ nested_depth }) => nested_depth === 0));
  expect(run.step_results).toEqual(all.at(-1).step_results);
  expect(run.step_results).toMatchObject([
    { steps: [{ confirmed: true }, { content: "coder:true" }] },
    { step_type: "Loop" },
  ]);
  expect((await api.get("/sessions/s/runs?limit=1")).body).toMatchObject([{ workflow_id: "flow", session_id: "s" }]);
  expect((await api.get("/sessions/s")).body).toMatchObject({
    status: "COMPLETED",
    workflow_name: "Ship",
    total_tokens: 4,
  });
  expect((await api.get("/sessions?parent_session_id=s")).body.data).toMatchObject([
    { session_id: started.child_session_id },
  ]);
  expect((await api.post(RUNS, { message: "x", version: 1 })).body.detail).toContain("has no versions");
});

test("a workflow's run, and its children's, do not exist for another user or for an agent of the same id", async () => {
  const api = await startApi({ jwt: JWT, workflows: [ship()], agents: [member("flow")] });
  const scopes = ["workflows:read", "workflows:run", "agents:read", "agents:run", "sessions:read"];
  const [ada, bob] = await Promise.all(["ada", "bob"].map((sub) => signedIn({ sub, scopes })));
  const { body: run } = await api.post(RUNS, { message: "ask", session_id: "s", stream: false }, ada);
  const [child] = run.step_executor_runs;
  for (const [method, path] of [
    ["GET", `${RUNS}/${run.run_id}?session_id=s`],
    ["GET", `/sessions/${child.session_id}/runs`],
    ...["cancel", "resume", "continue"].map((action) => ["POST", `${RUNS}/${run.run_id}/${action}`]),
  ]) {
    const form = method === "POST" ? { session_id: "s" } : undefined;
    expect((await api.call(method, path, { form, headers: bob })).status, path).toBe(404);
  }
  expect((await api.get("/sessions?parent_session_id=s", bob)).body.data).toEqual([]);
  expect((await api.get(`/agents/flow/runs/${run.run_id}?session_id=s`, ada)).status).toBe(404);
  await api.post(`${RUNS}/${run.run_id}/cancel`, undefined, ada);
  expect((await api.get(`/sessions/${child.session_id}/runs`, ada)).body).toMatchObject([{ status: "CANCELLED" }]);
  expect((await collect((await api.post(`${RUNS}/${run.run_id}/resume`, undefined, ada)).frames)).at(-1).event).toBe(
    "WorkflowCancelled",
  );
});

test("a team's events have its prefix, its members' come between them, and it is answered by its requirements", async () => {
  const model = languageModel("anthropic", await startModel());
  const api = await startApi({ teams: [new Team({ id: "dev", model, members: [member("coder")] })] });
  expect((await api.get("/teams")).body).toMatchObject([{ id: "dev", members: [{ id: "coder" }] }]);
  const message = '@ delegate_task_to_member {"member_id": "coder", "task": "ask"}';
  const events = await collect((await api.post("/teams/dev/runs", { message, session_id: "s", monitor: true })).frames);
  const { run_id, requirements } = structuredClone(events.at(-1));
  expect(requirements).toMatchObject([{ member_agent_id: "coder" }]);
  requirements[0].confirmation = true;
  const form = { session_id: "s", requirements: JSON.stringify(requirements) };
  events.push(...(await collect((await api.post(`/teams/dev/runs/${run_id}/continue`, form)).frames)));
  expect(
    namesOf(events.filter(({ name }) => name !== "UsageUpdated"))
      .filter((name) => !name.endsWith("Content"))
      .join(" "),
  ).toBe(
    "TeamRunStarted TeamToolCallStarted RunStarted RunPaused TeamRunPaused TeamRunContinued RunContinued RunCompleted " +
      "TeamToolCallCompleted TeamRunCompleted",
  );
  const { body } = await api.get(`/teams/dev/runs/${run_id}?session_id=s`);
  expect(body).toMatchObject({ team_id: "dev", member_responses: [{ agent_id: "coder", content: "coder:true" }] });
  expect(body).not.toHaveProperty("agent_id");
});
