import { expect, test } from "vitest";
import { flow } from "../../../../test/support/children.js";
import { faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { connect, endOf, listening } from "../../../../test/support/socket.js";
import { askingAgent } from "../../../../test/support/working-agents.js";
import { TurnholdClient } from "../../../client/index.js";

async function asked(faults?) {
  const api = await startApi({ agents: [askingAgent()] });
  const agent = new TurnholdClient({ url: "http://localhost", fetch: faulty(api, faults) }).agent("asker");
  const run = await agent.run({ message: "go", session_id: "s" });
  const send = (fields) =>
    api.call("POST", `/agents/asker/runs/${run.run_id}/continue`, {
      json: { session_id: "s", stream: false, tools: [{ ...run.tools[0], ...fields }] },
    });
  return { agent, run, send };
}

test("the typed client is shown the questions and answers them once, though the reply is lost", async () => {
  const faults = [];
  const { agent, run } = await asked(faults);
  expect(run.tools).toMatchObject([
    {
      requires_user_input: true,
      requires_confirmation: false,
      questions: [
        { id: "db", text: "Which one?", header: "Store", multiple: false, free_text: true },
        { id: "os", options: [{ label: "Linux" }, { label: "macOS" }], multiple: true, free_text: false },
      ],
    },
  ]);
  faults.push(lose);
  await agent.continue(run, [{ tool_call_id: "ask", answers: { db: "DuckDB", os: ["Linux", "macOS"] } }]);
  const answers = { db: ["DuckDB"], os: ["Linux", "macOS"] };
  expect(await agent.wait(run)).toMatchObject({
    content: "DuckDB on Linux,macOS",
    tools: [{ answered: true, requires_user_input: null, answers }],
    approvals: [{ tool_call_id: "ask", confirmed: true, answers }],
  });
});

test("nothing short of an answer to each question is taken for one, and they can be declined", async () => {
  const { send } = await asked();
  const values = (db, os) => ({
    user_input_schema: Object.entries({ db, os }).map(([name, value]) => ({ name, value })),
  });
  for (const [fields, said] of [
    [{}, "Give one answer"],
    [{ answered: true, ...values(" ", []) }, "Give one answer"],
    [{ confirmed: true }, "confirmed does not answer them"],
    [values("Postgres", null), "has no answer"],
    [{ answers: { db: "Postgres", os: [""] } }, "has no answer"],
    [{ answers: { db: "SQLite" }, ...values("Postgres", "Linux") }, "takes one answer"],
    [{ answers: { db: "Postgres", os: "Plan 9" } }, "takes only Linux, macOS"],
    [{ answers: { db: "Postgres", os: "Linux", other: "x" } }, "none of its questions"],
    [{ answers: { db: "x".repeat(10_001), os: "Linux" } }, "10000"],
  ])
    expect(await send(fields)).toMatchObject({ status: 400, body: { detail: expect.stringContaining(said) } });
  const declined = await send({ confirmed: false, confirmation_note: "You choose", ...values("Postgres", "Linux") });
  expect(declined.body.content).toBe("Declined: You choose");
});

test("a step's questions are answered on the socket", async () => {
  const client = await connect((await listening({ workflows: [flow([{ name: "ask", run: askingAgent() }])] })).url);
  const run = await client.start("go", { workflow_id: "flow" });
  const { step_requirements } = await client.until("WorkflowPaused");
  step_requirements[0].executor_requirements[0].tool_execution.answers = { db: "SQLite", os: "Linux" };
  await client.ask("continue-workflow", { workflow_id: "flow", run_id: run.run_id, step_requirements });
  expect((await client.until(endOf(run))).content).toBe("SQLite on Linux");
});
