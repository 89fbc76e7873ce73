import { expect, test } from "vitest";
import { completed, eventually, harnessAgent, sandboxed } from "./support/agents.js";
import { scriptedSandbox } from "./support/scripted-guest.js";

test.each([
  ["maxWarmComputers", { maxWarmComputers: 1 }, ["a", "b", "d"]],
  ["warmMemoryShare", { warmMemoryShare: 1e-15 }, ["a", "b"]],
])("one agent's %s evicts its own computers, and no other agent's", async (_, limit, kept) => {
  const { sandbox } = scriptedSandbox();
  const { db, model, turn, computers } = await sandboxed("claude", sandbox);
  const frugal = harnessAgent("claude", { id: "frugal", db, model, sandbox, ...limit });
  for (const sessionId of ["a", "b"]) await turn("go", { sessionId });
  for (const sessionId of ["c", "d"]) completed(await frugal.run("go", { sessionId }));
  await eventually(async () => expect((await computers()).map(({ sessionId }) => sessionId)).toEqual(kept));
});
