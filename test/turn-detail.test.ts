import { expect, test } from "vitest";
import { completed, functionAgent, HARNESSES, newDb, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

const WITH_EVENTS = { storeEvents: true, eventsToSkip: [] };
const ofType = ({ events }, type) => events.filter((event) => event.type === type);

describeLocal("a turn's detail [local]", () => {
  test.for(HARNESSES)(
    "%s shows its reasoning, its to-do list, its usage so far and a compaction",
    onceOn("claude"),
    async (kind) => {
      const { turn } = await sandboxed(kind, localSandbox(), WITH_EVENTS);
      const run = await turn("~ Let me think this over\n# Read; Write");
      expect(
        ofType(run, "ReasoningContentDelta")
          .map(({ content }) => content)
          .join(""),
      ).toBe("Let me think this over");
      expect(run.todos).toEqual([
        { text: "Read", status: "in_progress" },
        { text: "Write", status: "pending" },
      ]);
      expect(ofType(run, "TodosUpdated").at(-1).todos).toEqual(run.todos);
      const worked = await turn("$ true");
      const usage = ofType(worked, "UsageUpdated").map((event) => event.usage);
      expect([usage[0].inputTokens < worked.usage.inputTokens, usage.at(-1)]).toEqual([true, worked.usage]);
      const { events } = await turn("/compact");
      expect(events.map(({ type }) => type).filter((type) => type.startsWith("Compaction"))).toEqual([
        "CompactionStarted",
        "CompactionCompleted",
      ]);
    },
  );
});

test("a running call's output is passed on up to maxToolOutputBytes, in whole characters, with its parent", async () => {
  const agent = functionAgent({ db: newDb(), maxToolOutputBytes: 257, ...WITH_EVENTS }, async ({ emit }) => {
    await emit({ type: "toolStarted", id: "c", name: "build", args: {}, parentCallId: "p" });
    for (const id of ["unknown", "c", "c", "c"]) await emit({ type: "toolOutput", id, output: "é".repeat(100) });
    await emit({ type: "toolCompleted", id: "c", result: "built", isError: false });
    await emit({ type: "toolOutput", id: "c", output: "late" });
    await emit({ type: "subagentText", text: "From below", parentCallId: "p" });
    await emit({ type: "todos", todos: [{ text: "Its own", status: "pending" }], parentCallId: "p" });
    return { content: "Done" };
  });
  const run = completed(await agent.run("Work"));
  expect(
    ofType(run, "ToolCallOutput")
      .map(({ output }) => output)
      .join(""),
  ).toBe("é".repeat(128));
  expect(new Set(run.events.slice(1, -1).map(({ parentCallId }) => parentCallId))).toEqual(new Set(["p"]));
  expect([run.tools[0].parentCallId, run.todos, ofType(run, "RunContent")]).toEqual(["p", undefined, []]);
});
