import { expect, test, vi } from "vitest";
import { completed, newDb } from "../../../test/support/agents.js";
import { answerAll, flow } from "../../../test/support/children.js";
import { printSession } from "../../cli/sessions/print.js";
import { wireRunSummary } from "../../wire/run.js";

const loop = (name, until) => ({ name, maxIterations: 2, until, loop: [{ name: `in ${name}`, run: () => "x" }] });
const WARNING = 'The loop "stuck" ran out of rounds before its condition was met.';

test("only a loop whose condition was never met is warned of, also after a pause", async () => {
  const loops = [loop("stuck", () => false), loop("late", ({ iteration }) => iteration === 2), loop("plain")];
  const workflow = flow([...loops, { name: "ok", approval: "Go on?" }], { db: newDb() });
  const paused = await workflow.run("go");
  expect(completed(await workflow.continue(paused.runId, answerAll(paused))).metadata.warnings).toEqual([WARNING]);
});

test("the terminal shows that a nested workflow's loop ran out of rounds", async () => {
  const inner = flow([loop("stuck", () => false)], { id: "inner" });
  const run = await flow([{ name: "nested", run: inner }], { db: newDb() }).run("go");
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  printSession({ session_id: "s", checkpoints: [], runs: [wireRunSummary(run)] }, false);
  const printed = write.mock.calls.join("");
  write.mockRestore();
  expect(printed).toContain(`Warning in #1: ${WARNING}`);
});

test("a run that a denial cancels keeps the question, and lists the other open steps as unfinished", async () => {
  const parallel = ["a", "b"].map((name) => ({ name, approval: `${name}?` }));
  const workflow = flow([{ name: "both", parallel }], { db: newDb() });
  const { runId } = await workflow.run("go");
  const answers = ["both/a", "both/b"].map((callId) => ({ callId, approved: callId === "both/b" }));
  expect(await workflow.continue(runId, answers)).toMatchObject({
    steps: [{ id: "both/a", question: "a?", approved: false }],
    unfinishedSteps: [{ id: "both" }, { id: "both/b", question: "b?" }],
  });
});
