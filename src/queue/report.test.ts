import { expect, test } from "vitest";
import { completed, functionAgent, newDb } from "../../test/support/agents.js";
import { answerAll } from "../../test/support/children.js";
import { commit } from "../turn/commit.js";

test("an agent can put only a hundred warnings on its run", async () => {
  const agent = functionAgent({ db: newDb() }, async ({ emit }) => {
    for (let at = 0; at < 200; at++) await emit({ type: "warning", message: `${at}` });
    return { content: "" };
  });
  expect(completed(await agent.run("hi")).metadata.warnings.slice(99)).toEqual(["99", "More warnings were left out."]);
});

test("a warning outlasts a pause that gives up the worker", async () => {
  const agent = functionAgent({ db: newDb() }, async ({ emit, attempt }) => {
    if (attempt.claim.saved) return { content: "" };
    await emit({ type: "warning", message: "Before" });
    await commit(attempt, { pendingApprovals: [{ id: "call", name: "deploy", args: {} }], saved: {} });
    return { content: "" };
  });
  const paused = await agent.run("hi");
  expect(completed(await agent.continue(paused.runId, answerAll(paused))).metadata.warnings).toEqual(["Before"]);
});
