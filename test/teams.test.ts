import { expect, onTestFinished, test } from "vitest";
import { Service } from "../src/compose/service.js";
import { Agent, Team } from "../src/index.js";
import { collect, harnessAgent, newDb, startModel } from "./support/agents.js";
import { apiOn, namesOf } from "./support/http.js";
import { languageModel, notingTool } from "./support/providers.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";

const task = (member_id, task) => `@ delegate_task_to_member ${JSON.stringify({ member_id, task })}`;
const confirmed = ({ tools }) => JSON.stringify(tools.map((tool) => ({ ...tool, confirmed: true })));

/** A replica with one slot. */
async function serve(schema, components) {
  const db = newDb({ schema });
  const service = new Service({ db, ...components, queue: { maxConcurrency: 1, stopTimeoutSeconds: 0 } });
  await service.start();
  onTestFinished(() => service.drain());
  return { ...apiOn(service), db };
}

describeLocal("a team over HTTP", () => {
  test("its sandboxed member pauses, continues on another replica, and keeps its files for the next run", async () => {
    const model = await startModel();
    const teams = () => {
      const requireApproval = ({ args }) => args.command.includes(">>");
      const members = [harnessAgent("claude", { model, sandbox: localSandbox(), requireApproval })];
      return [new Team({ id: "dev", model: languageModel("openai", model), members })];
    };
    const first = await serve(undefined, { teams: teams() });
    expect((await first.get("/teams/dev")).body).toMatchObject({ id: "dev", members: [{ id: "coder" }] });
    const message = task("coder", "$ echo once >> log");
    const before = await collect((await first.post("/teams/dev/runs", { message, session_id: "s" })).frames);
    const paused = before.at(-1);
    expect(namesOf(before).slice(0, 4)).toEqual(["TeamRunStarted", "TeamToolCallStarted", "CustomEvent", "RunStarted"]);
    expect(paused).toMatchObject({ event: "TeamRunPaused", team_id: "dev", tools: [{ tool_name: "Bash" }] });
    await first.service.drain();
    await first.db.close();

    const second = await serve(first.db.schema, { teams: teams() });
    const path = `/teams/dev/runs/${paused.run_id}`;
    const answer = { session_id: "s", tools: confirmed(paused) };
    const after = await collect((await second.post(`${path}/continue`, answer)).frames);
    expect(after.at(-1).event).toBe("TeamRunCompleted");
    expect([...before, ...after].map(({ event_index }) => event_index)).toEqual([...before, ...after].map((_, i) => i));
    const resumed = await collect((await second.post(`${path}/resume`, { session_id: "s" })).frames);
    expect(resumed.filter((frame) => "event_index" in frame)).toEqual([...before, ...after]);
    expect((await second.get(`${path}?session_id=s`)).body).toMatchObject({
      status: "COMPLETED",
      member_responses: [{ agent_id: "coder", status: "COMPLETED" }],
    });

    const next = { message: task("coder", "$ cat log"), session_id: "s", stream: false };
    expect((await second.post("/teams/dev/runs", next)).body.content).toMatch(/command:\nonce$/);
  });

  test("Codex waits alive as a member, and is answered on another replica", async () => {
    const model = await startModel();
    const teams = () => {
      const members = [harnessAgent("codex", { model, sandbox: localSandbox(), requireApproval: true })];
      return [new Team({ id: "dev", model: languageModel("google", model), members })];
    };
    const first = await serve(undefined, { teams: teams() });
    const message = task("coder", "$ echo once >> log; cat log");
    const { body: paused } = await first.post("/teams/dev/runs", { message, session_id: "s", stream: false });
    expect(paused).toMatchObject({ status: "PAUSED", requirements: [{ member_agent_id: "coder" }] });

    const second = await serve(first.db.schema, { teams: teams() });
    const tools = confirmed({ tools: paused.requirements.map((it) => it.tool_execution) });
    const answer = { session_id: "s", tools, stream: false };
    const { body: run } = await second.post(`/teams/dev/runs/${paused.run_id}/continue`, answer);
    expect(run).toMatchObject({ status: "COMPLETED", member_responses: [{ status: "COMPLETED" }] });
    expect(run.content.match(/once/g)).toHaveLength(1);
  });
});

test("over HTTP a model agent pauses and continues, and a team's cancel reaches its member", async () => {
  const model = await startModel(({ prompt }) => (prompt === "hang" ? { hang: true } : undefined));
  const on = { model: languageModel("google", model) };
  const agent = new Agent({ id: "a", tools: [notingTool("pay", [], { requireApproval: true })], ...on });
  const api = await serve(undefined, { agents: [agent], teams: [new Team({ id: "t", members: [agent], ...on })] });
  const { body: paused } = await api.post("/agents/a/runs", { message: '@ pay {"n":1}', stream: false });
  const answer = { session_id: paused.session_id, tools: confirmed(paused), stream: false };
  expect((await api.post(`/agents/a/runs/${paused.run_id}/continue`, answer)).body).toMatchObject({
    content: expect.stringContaining("pay did 1"),
    model: "gemini-3.8-flash",
  });

  const { frames } = await api.post("/teams/t/runs", { message: task("a", "hang"), session_id: "s" });
  const { run_id } = (await frames.next()).value;
  const request = await model.waitForRequest(({ prompt }) => prompt === "hang");
  await api.post(`/teams/t/runs/${run_id}/cancel`);
  await request.closed;
  expect((await collect(frames)).at(-1).event).toBe("TeamRunCancelled");
  expect((await api.get(`/teams/t/runs/${run_id}?session_id=s`)).body).toMatchObject({
    status: "CANCELLED",
    member_responses: [{ status: "CANCELLED" }],
  });
});
