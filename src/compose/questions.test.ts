import { expect, test } from "vitest";
import { completed, HARNESSES, harnessAgent, newDb, startModel } from "../../test/support/agents.js";
import { languageModel } from "../../test/support/providers.js";
import { describeLocal, localSandbox } from "../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { Team } from "./team/team.js";
import { Workflow } from "./workflow/workflow.js";

const QUESTION = "? Which database | Postgres | SQLite";

async function start(kind) {
  const model = await startModel();
  const coder = harnessAgent(kind, { model, db: undefined, sandbox: localSandbox(), questions: true });
  const told = () => model.requests.findLast(({ api }) => api !== "gemini").raw;
  return { model, coder, told, db: newDb() };
}

describeLocal("an agent's question", () => {
  test.for(HARNESSES)("passes up through a team and a workflow, and its answer down to %s", ALL_ONLY, async (kind) => {
    const { model, coder, told, db } = await start(kind);
    const team = new Team({ id: "t", members: [coder], model: languageModel("google", model) });
    const workflow = new Workflow({ id: "w", db, steps: [{ name: "work", run: team }] });
    const paused = await workflow.run(
      `@ delegate_task_to_member ${JSON.stringify({ member_id: "coder", task: QUESTION })}`,
    );
    expect(paused.pendingApprovals).toMatchObject([
      { askedBy: { componentId: "coder" }, questions: [{ text: "Which database" }] },
    ]);
    const [{ id: callId, questions }] = paused.pendingApprovals;
    await expect(workflow.continue(paused.runId, [{ callId, approved: true }])).rejects.toMatchObject({
      code: "invalid_request",
    });
    completed(await workflow.continue(paused.runId, [{ callId, answers: { [questions[0].id]: "MariaDB" } }]));
    expect(told()).toContain("MariaDB");
  });

  test("cancels no workflow when it is declined, even beside an approval step", ALL_ONLY, async () => {
    const { coder, told, db } = await start("claude");
    const parallel = [
      { name: "work", run: coder },
      { name: "sign", approval: "Go on?" },
    ];
    const workflow = new Workflow({ id: "w", db, steps: [{ name: "both", parallel }] });
    const { runId, pendingApprovals } = await workflow.run(QUESTION);
    const answers = pendingApprovals.map(({ id, questions }) => ({
      callId: id,
      approved: !questions,
      note: "You choose",
    }));
    expect(answers.map(({ approved }) => approved)).toEqual([true, false]);
    completed(await workflow.continue(runId, answers));
    expect(told()).toContain("You choose");
  });
});
