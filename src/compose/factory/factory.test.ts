import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { functionAgent, newDb, startModel } from "../../../test/support/agents.js";
import { languageModel } from "../../../test/support/providers.js";
import { localSandbox } from "../../../test/support/sandboxes.js";
import { ALL_SCOPES, startReplica } from "../../../test/support/stored.js";
import { ClaudeAgent } from "../../agents/harness/claude-agent.js";
import { TurnholdError } from "../../core/errors.js";
import { Team } from "../team/team.js";
import { Workflow } from "../workflow/workflow.js";
import { AgentFactory, TeamFactory, WorkflowFactory } from "./factory.js";

const saying = (content, options?) => functionAgent(options, async () => ({ content }));

test("another replica builds from the claims and the input that the run was accepted with", async () => {
  const calls = [];
  const factoryOn = (replica) =>
    new AgentFactory({
      id: "greeter",
      inputSchema: z.object({ day: z.iso.date().transform((day) => new Date(day)) }),
      factory(context) {
        if (context.trusted.claims.suspended) throw new TurnholdError("permission_denied", "Suspended.");
        calls.push({ replica, ...structuredClone({ ...context }) });
        const { input, trusted } = context;
        const agent = saying(`${trusted.claims.plan} in ${input.day.getUTCFullYear()}`);
        trusted.claims.plan = "changed by the factory";
        return agent;
      },
    });
  const front = await startReplica({ agents: [factoryOn("front")], works: false });
  const ada = await front.as("ada", { plan: "gold" });
  const [path, key, input] = ["/agents/greeter", { "idempotency-key": "k" }, { factory_input: { day: "2031-01-02" } }];
  const accepted = (await ada.queue(path, "hi", { ...input, user_id: "bob" }, key)).body;
  expect((await ada.poll(path, accepted)).body.status).toBe("PENDING");

  await startReplica({ db: newDb({ schema: front.db.schema }), agents: [factoryOn("worker")] });
  await front.finished(accepted);
  const polled = (await ada.poll(path, accepted)).body;
  expect(polled).toMatchObject({ status: "COMPLETED", agent_id: "greeter", content: "gold in 2031" });
  expect(JSON.stringify(polled)).not.toContain("scopes");
  const trusted = { claims: { sub: "ada", plan: "gold", scopes: ALL_SCOPES }, scopes: ALL_SCOPES, admin: false };
  const same = { userId: "ada", sessionId: accepted.session_id, input: { day: new Date("2031-01-02") }, trusted };
  expect(calls).toEqual([
    { replica: "front", replayed: false, ...same },
    { replica: "worker", replayed: true, ...same },
  ]);

  const refreshed = await front.as("ada", { plan: "silver" });
  expect((await refreshed.queue(path, "hi", input, key)).body.run_id).toBe(accepted.run_id);
  expect((await ada.queue(path, "hi", { factory_input: { day: "2031-01-03" } }, key)).status).toBe(409);
  const suspended = await front.as("ada", { suspended: true });
  expect((await suspended.queue(path, "hi", input, key)).status).toBe(403);
  expect((await suspended.poll(path, accepted)).body.status).toBe("COMPLETED");
  expect((await (await front.as("bob")).poll(path, accepted)).status).toBe(404);
  expect((await ada.send("GET", "/agents")).body).toMatchObject([
    { id: "greeter", is_factory: true, factory_input_schema: { required: ["day"] } },
  ]);
});

test("a factory's refusals are 400, 403 and 500, store no run, and show the caller nothing that it threw", async () => {
  const warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warned.mockRestore());
  const ways = {
    denied: () => Promise.reject(new TurnholdError("permission_denied", "Upgrade your plan.")),
    broken: () => Promise.reject(new Error("password=hunter2")),
    nothing: () => undefined,
    workflow: () => new Workflow({ id: "w", steps: [{ name: "a", run: () => "" }] }),
    elsewhere: () => saying("", { db: newDb() }),
    hooked: () => new ClaudeAgent({ sandbox: localSandbox(), onCommitted() {} }),
  };
  const inputSchema = z.object({ way: z.enum(Object.keys(ways)) });
  const agents = [new AgentFactory({ id: "f", inputSchema, factory: ({ input }) => ways[input.way]() })];
  const { admin, db, api } = await startReplica({ agents });
  for (const [fields, status, error_type, detail] of [
    [{}, 400, "invalid_request", /^factory_input\.way: /],
    [{ factory_input: [1] }, 400, "invalid_request", /^factory_input: must be a JSON object/],
    [{ factory_input: { way: "denied" }, version: 1 }, 400, "invalid_request", /a factory has none/],
    [{ factory_input: { way: "denied" } }, 403, "permission_denied", /^Upgrade your plan\.$/],
    [{ factory_input: { way: "broken" } }, 500, "factory_failed", /^The factory "f" threw an error\. [^=]*$/],
    [{ factory_input: { way: "nothing" } }, 500, "factory_failed", /returned no agent/],
    [{ factory_input: { way: "workflow" } }, 500, "factory_failed", /returned no agent/],
    [{ factory_input: { way: "elsewhere" } }, 500, "factory_failed", /another db/],
    [{ factory_input: { way: "hooked" } }, 500, "factory_failed", /onCommitted/],
  ]) {
    const body = { error_type, detail: expect.stringMatching(detail) };
    expect(await admin.run("/agents/f", "hi", fields)).toMatchObject({ status, body });
  }
  expect(api.errors.splice(0)).toHaveLength(5);
  expect(warned.mock.calls.map(([text]) => text)).toEqual(['The factory "f" failed: password=hunter2']);
  expect(await db.sql("SELECT FROM runs")).toEqual([]);
});

test("reading ctx.request on the worker fails the run and names the fix, even if the factory catches the error", async () => {
  const read = (context) => context.request.headers.get("x-team");
  const seen = [];
  const ways = {
    plain: read,
    caught: (context) =>
      Promise.resolve(context)
        .then(read)
        .catch(() => {}),
    guarded: (context) => context.replayed || seen.push(read(context)),
  };
  const factory = async (context) => {
    await ways[context.input.way](context);
    return saying("built");
  };
  const { admin, finished } = await startReplica({ agents: [new AgentFactory({ id: "f", factory })] });
  const run = async (way) => (await admin.run("/agents/f", "hi", { factory_input: { way } }, { "x-team": "red" })).body;
  const failed = {
    status: "ERROR",
    content: expect.stringMatching(/read ctx\.request on the worker.*ctx\.trusted\.claims/),
  };
  expect([await run("plain"), await run("caught"), await run("guarded")]).toMatchObject([
    failed,
    failed,
    { content: "built" },
  ]);
  expect(seen).toEqual(["red"]);

  const { run_id } = await run("plain");
  ways.plain = () => {};
  const { id } = (await admin.send("POST", `/queue/jobs/${run_id}/requeue?force=true`)).body;
  expect((await finished({ run_id: id })).content).toBe("built");
});

test("built teams and workflows run their own members, not the server's of the same id, also after a pause", async () => {
  const model = languageModel("anthropic", await startModel());
  const helperOf = ({ trusted }) => saying(`${trusted.claims.sub}'s helper`, { id: "helper" });
  const { as } = await startReplica({
    agents: [saying("the server's helper", { id: "helper" })],
    teams: [
      new TeamFactory({ id: "t", factory: (context) => new Team({ id: "any", model, members: [helperOf(context)] }) }),
    ],
    workflows: [
      new WorkflowFactory({
        id: "w",
        factory: (context) =>
          new Workflow({
            id: "any",
            steps: [
              { name: "gate", approval: "Go on?" },
              { name: "help", run: helperOf(context), input: "help" },
            ],
          }),
      }),
    ],
  });
  const ada = await as("ada");
  const led = await ada.run("/teams/t", '@ delegate_task_to_member {"member_id": "helper", "task": "help"}');
  expect(led.body).toMatchObject({ team_id: "t", member_responses: [{ content: "ada's helper" }] });
  const { run_id, session_id, step_requirements } = (await ada.run("/workflows/w", "go")).body;
  const answer = {
    session_id,
    stream: false,
    factory_input: {},
    step_requirements: [{ ...step_requirements[0], confirmed: true }],
  };
  const continued = await ada.send("POST", `/workflows/w/runs/${run_id}/continue`, answer);
  expect(continued.body).toMatchObject({ workflow_id: "w", content: "ada's helper" });
});
