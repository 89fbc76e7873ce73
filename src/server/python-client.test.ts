import { expect, test } from "vitest";
import { collect, functionAgent, startModel } from "../../test/support/agents.js";
import { flow, member } from "../../test/support/children.js";
import { startApi } from "../../test/support/http.js";
import { languageModel } from "../../test/support/providers.js";
import { COMPONENT, EVENT, LISTED_RUN, RUN, SESSION, sentBack } from "../../test/support/python-client.js";
import { askingAgent, detailedAgent, TODOS } from "../../test/support/working-agents.js";
import { Team } from "../compose/team/team.js";

/** The client's calls on one component, in the session "s". Each answer is read as the client reads it. */
function clientOf(api, kind, id) {
  const runs = `/${kind}s/${id}/runs`;
  async function post(path, fields) {
    const { frames, body } = await api.post(path, { session_id: "s", stream: "false", ...fields });
    return frames ? (await collect(frames)).map((frame) => EVENT[kind].parse(frame)) : RUN[kind].parse(body);
  }
  return {
    run: (message, fields?) => post(runs, { message, ...fields }),
    continue: ({ run_id }, fields) => post(`${runs}/${run_id}/continue`, fields),
    listed: async () => (await api.get(`/sessions/s/runs?type=${kind}`)).body.map((run) => LISTED_RUN.parse(run)),
  };
}

async function workflowClient(steps) {
  const api = await startApi({ workflows: [flow(steps, { storeEvents: true })] });
  return { api, ...clientOf(api, "workflow", "flow") };
}

test("a workflow's run and its last event have each step's metrics, summed over a loop's rounds", async () => {
  const client = await workflowClient([
    { name: "twice", loop: [{ name: "write", run: member("coder", { name: "Coder" }) }], maxIterations: 2 },
    { name: "nested", run: flow([{ name: "deep", run: member("other") }], { id: "inner" }) },
    { name: "maybe", if: () => true, steps: [{ name: "count", run: () => "3" }] },
  ]);
  const events = await client.run("go", { stream: "true" });
  for (const { metrics } of [events.at(-1), await client.run("go")]) {
    expect(Object.keys(metrics.steps)).toEqual(["write", "nested", "count"]);
    expect(metrics).toMatchObject({
      input_tokens: 9,
      steps: {
        write: { executor_type: "agent", executor_name: "Coder", metrics: { input_tokens: 6 } },
        nested: { executor_type: "workflow", metrics: { input_tokens: 3 } },
        count: { executor_type: "function", executor_name: "count" },
      },
    });
  }
  expect(events.find(({ event }) => event === "ConditionExecutionCompleted").condition_result).toBe(true);
});

test("a workflow that failed before any step finished can be read", async () => {
  const client = await workflowClient([{ name: "write", run: member("coder") }]);
  expect(await client.run("fail")).toMatchObject({ status: "ERROR", metrics: { steps: {} } });
  expect((await client.run("fail", { stream: "true" })).at(-1).error).toContain("It broke");
});

test("a rejected step keeps its feedback as the note, and an edited output is refused", async () => {
  const client = await workflowClient([{ name: "ok", approval: "Ship it?", onDenied: "continue" }]);
  const paused = await client.run("go");
  expect(paused).toMatchObject({ paused_step_name: "ok", paused_step_index: 0, pause_kind: "step" });
  const answer = (fields) => ({
    step_requirements: JSON.stringify([{ ...paused.step_requirements[0], on_reject: "cancel", ...fields }]),
  });
  const edit = { session_id: "s", ...answer({ confirmed: true, edited_output: "Other words" }) };
  const refused = await client.api.post(`/workflows/flow/runs/${paused.run_id}/continue`, edit);
  expect(refused).toMatchObject({ status: 400, body: { detail: expect.stringContaining("cannot change") } });
  const run = await client.continue(paused, answer({ confirmed: false, rejection_feedback: "Not on a Friday" }));
  expect(run.step_results).toMatchObject([{ confirmed: false, confirmation_note: "Not on a Friday" }]);
});

test("a session's runs can be listed whatever JSON their answers are", async () => {
  const answers = [[1, null], 7, false, { n: 1 }];
  const client = await workflowClient([{ name: "parse", run: ({ input }) => JSON.parse(input) }]);
  for (const answer of answers) expect((await client.run(JSON.stringify(answer))).content).toEqual(answer);
  const listed = await client.listed();
  expect(listed.map(({ content }) => content)).toEqual(["[1,null]", "7", "false", { n: 1 }]);
  expect(listed.map(({ output, content }) => output ?? content)).toEqual(answers);
});

test("a team with a workflow among its members is discovered, paused, continued and listed", async () => {
  const model = languageModel("anthropic", await startModel());
  const members = [flow([{ name: "write", run: member("coder") }])];
  const api = await startApi({ teams: [new Team({ id: "dev", model, members, storeEvents: true })] });
  expect(COMPONENT.parse((await api.get("/teams/dev")).body).members).toMatchObject([{ id: "flow" }]);
  const client = clientOf(api, "team", "dev");
  const paused = await client.run('@ delegate_task_to_member {"member_id": "flow", "task": "ask"}');
  const requirements = JSON.stringify(paused.requirements.map((it) => ({ ...it, confirmation: true })));
  const run = await client.continue(paused, { requirements });
  expect(run.events.filter(({ event }) => event === "RunCompleted")).toMatchObject([{ content: "coder:true" }]);
  expect(await client.listed()).toMatchObject([{ team_id: "dev", status: "COMPLETED" }]);
});

test("a session is created, changed, renamed and deleted with the bodies that the client sends", async () => {
  const api = await startApi();
  const unset = { session_name: null, session_state: null, metadata: null, user_id: null, team_id: null };
  const send = async (method, path, json) => SESSION.parse((await api.call(method, path, { json })).body);
  const created = await send("POST", "/sessions?type=agent", { ...unset, session_id: "s", agent_id: "fn" });
  expect(created).toMatchObject({ agent_id: "fn", session_name: "" });
  expect((await clientOf(api, "agent", "fn").run("tool")).tools).toMatchObject([{ tool_name: "echo" }]);
  expect((await send("PATCH", "/sessions/s", { session_state: { n: 1 } })).session_state).toEqual({ n: 1 });
  expect((await send("POST", "/sessions/s/rename?db_id=postgres", { session_name: "N" })).session_name).toBe("N");
  const json = { session_ids: ["s"], session_types: ["agent"] };
  expect((await api.call("DELETE", "/sessions", { json })).status).toBe(204);
});

test("a File arrives byte for byte from text or from bytes, and one that could be either is refused", async () => {
  const hex = functionAgent({ id: "hex" }, async ({ attachments }) => ({
    content: attachments.map(({ content }) => Buffer.from(content).toString("hex")).join(),
  }));
  const api = await startApi({ agents: [hex] });
  const files = [
    ['{"a": "é"}', { mime_type: "application/json" }],
    ["test", { filename: "a.txt" }],
    ["AAEC", { encoding: "text" }],
    [Buffer.from('{"a": 1}'), { mime_type: "application/json" }],
    [Buffer.from("%PDF-1.7 \xff", "latin1"), { mime_type: "application/pdf" }],
    [Buffer.from("name;city\nRené;Zürich\n", "latin1"), { mime_type: "text/csv", size: 22 }],
    [Buffer.from([0, 1, 2]), { size: 3 }],
  ];
  const sent = files.map(([it, more]) => ({ content: Buffer.isBuffer(it) ? it.toString("base64") : it, ...more }));
  const run = await clientOf(api, "agent", "hex").run("Look", { input_files: JSON.stringify(sent) });
  expect(run.content.split(",")).toEqual(files.map(([it]) => Buffer.from(it).toString("hex")));
  const refused = await api.run("Look", { input_files: '[{"content": "AAEC"}]' });
  expect(refused).toMatchObject({ status: 400, body: { detail: expect.stringContaining("text or base64") } });
});

test("each kind of detail is an event that it knows, and only the answer is content", async () => {
  const client = clientOf(await startApi({ agents: [detailedAgent({ storeEvents: true })] }), "agent", "detailed");
  const events = await client.run("go", { stream: "true" });
  const parent = { parent_call_id: "task" };
  expect(events).toEqual(
    expect.arrayContaining(
      [
        { event: "ReasoningContentDelta", reasoning_content: "think" },
        { event: "ReasoningContentDelta", reasoning_content: "Hm", ...parent },
        { event: "ToolCallStarted", tool: expect.objectContaining(parent), ...parent },
        { event: "CompressionStarted" },
        { event: "CompressionCompleted" },
        { name: "TodosUpdated", todos: TODOS },
        { name: "ToolCallOutput", tool_call_id: "make", output: "two", ...parent },
        { name: "SubagentContent", text: "Built", ...parent },
        { name: "UsageUpdated", metrics: expect.objectContaining({ total_tokens: 8 }) },
      ].map((fields) => expect.objectContaining(fields)),
    ),
  );
  expect(events.flatMap(({ content }) => content ?? [])).toEqual(["Do", "ne", "Done"]);
  const { todos, events: stored } = await client.run("go");
  expect([todos, stored.at(-2)]).toMatchObject([TODOS, { name: "TodosUpdated" }]);
  const plain = await client.run("go", { stream: "true", stream_events: "false" });
  expect(plain.map(({ event }) => event)).toEqual(["RunStarted", "RunContent", "RunContent", "RunCompleted"]);
});

test("questions are answered as its user input or its user feedback, for an agent, a team and a workflow", async () => {
  const model = languageModel("anthropic", await startModel());
  const asker = askingAgent();
  const start = (kind, id, lists) => startApi(lists).then((api) => clientOf(api, kind, id));
  const provideInput = ({ user_input_schema: fields }) => {
    for (const field of fields) field.value = { db: "DuckDB", os: ["Linux", "macOS"] }[field.name];
  };
  const provideFeedback = ({ user_feedback_schema: questions }) => {
    for (const it of questions) it.selected_options = { "Which one?": ["SQLite"], "Where?": ["Linux"] }[it.question];
  };
  const withTool = (requirement) => ({ ...requirement, tool_execution: sentBack(requirement.tool_execution) });

  const agent = await start("agent", "asker", { agents: [asker] });
  const asked = (await agent.run("go", { stream: "true" })).at(-1);
  expect(asked.tools[0].user_input_schema).toEqual([
    { name: "db", field_type: "str", description: "Which one? (Postgres / SQLite)", value: null },
    { name: "os", field_type: "list", description: "Where? (Linux / macOS)", value: null },
  ]);
  provideInput(asked.tools[0]);
  const tools = JSON.stringify(asked.tools.map(sentBack));
  expect((await agent.continue(asked, { tools })).content).toBe("DuckDB on Linux,macOS");

  const team = await start("team", "dev", { teams: [new Team({ id: "dev", model, members: [askingAgent()] })] });
  const delegated = await team.run('@ delegate_task_to_member {"member_id": "asker", "task": "go"}');
  provideFeedback(delegated.requirements[0]);
  const requirements = JSON.stringify(delegated.requirements.map(withTool));
  expect((await team.continue(delegated, { requirements })).content).toContain("SQLite on Linux");

  const workflow = await start("workflow", "flow", { workflows: [flow([{ name: "ask", run: askingAgent() }])] });
  const paused = await workflow.run("go");
  const [step] = paused.step_requirements;
  for (const it of [step.executor_requirements[0], step.executor_requirements[0].tool_execution]) provideFeedback(it);
  const step_requirements = JSON.stringify([
    { ...step, executor_requirements: step.executor_requirements.map(withTool) },
  ]);
  expect((await workflow.continue(paused, { step_requirements })).content).toBe("SQLite on Linux");
});
