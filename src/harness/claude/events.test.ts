import { join } from "node:path";
import { expect, test } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";

const todo = (text, status = "pending") => ({ text, status });
const textOf = (events) => events.map(({ text }) => text).join("");

test("reasoning is reported, and all that a subagent does names the call that started it", async () => {
  const script = replies({
    go: [
      { tool: "Agent", args: { description: "Help", subagent_type: "helper", prompt: "help" }, reasoning: "Delegate." },
      { text: "Done.", reasoning: "Finish." },
    ],
    help: [
      { parts: [{ text: "Looking." }, { shell: "true" }], reasoning: "Look." },
      { tool: "look_up", args: {} },
      { text: "Found." },
    ],
  });
  const agents = { helper: { description: "Helps", prompt: "You are the helper.", model: "claude-haiku-4-5" } };
  const rig = await harnessRig("claude", { script, settings: { agents } });
  const { content } = await rig.turn("go", {
    hostTools: [{ name: "look_up", description: "Looks up", inputSchema: { type: "object" } }],
    callTool: async () => ({ result: "Here.", isError: false }),
    decide: () => ({ type: "allow" }),
  });
  expect(content).toBe("Done.");
  expect(rig.requests[0].body.thinking.display).toBe("summarized");
  expect(rig.requests[1]).toMatchObject({
    raw: expect.stringContaining("You are the helper."),
    body: { model: "claude-haiku-4-5" },
  });
  const [{ id }] = rig.eventsOf("toolStarted");
  const under = (parent, type) => rig.eventsOf(type).filter(({ parentCallId }) => parentCallId === parent);
  expect(textOf(under(undefined, "reasoning"))).toBe("Delegate.\n\nFinish.");
  expect(textOf(under(id, "reasoning"))).toBe("Look.");
  expect(textOf(under(id, "subagentText"))).toBe("Looking.\n\nFound.");
  expect(under(id, "toolStarted").map(({ name }) => name)).toEqual(["Bash", "look_up"]);
});

test.for([
  ["TodoWrite", undefined],
  ["the task tools", ["TaskCreate", "TaskUpdate", "TaskList"]],
])("the whole to-do list is reported as it changes, with %s", onceOn("TodoWrite"), async ([, tools]) => {
  const lists = {
    one: [todo("Read", "in_progress"), todo("Write"), todo("Test")],
    two: [todo("Read", "completed"), todo("Write", "in_progress")],
  };
  const script = replies({ one: [{ todos: lists.one }], two: [{ todos: lists.two }] });
  const rig = await harnessRig("claude", { script, settings: { tools } });
  for (const [prompt, todos] of Object.entries(lists)) {
    await rig.turn(prompt);
    expect(rig.eventsOf("todos").at(-1)).toEqual({ type: "todos", todos });
    expect(rig.requests.at(-1).toolResults).toHaveLength(1);
    await rig.harness.close();
  }
});

test("a compaction is reported as it starts and ends, whether the user or a full context calls for it", async () => {
  const full = [{ error: "contextTooLong" }];
  const rig = await harnessRig("claude", { script: ({ prompt }) => (prompt === "more" ? full.shift() : undefined) });
  await rig.turn("$ true");
  for (const prompt of ["more", "/compact"]) {
    await rig.turn(prompt);
    expect(rig.eventsOf("compaction").map(({ stage }) => stage)).toEqual(["started", "completed"]);
  }
});

test("a long command's output is reported while it runs, each piece once", ALL_ONLY, async () => {
  const rig = await harnessRig("claude");
  const step = (word) => `echo ${word}; until [ -e ${word} ]; do sleep 0.05; done`;
  const onEvent = ({ output }) => output && rig.write(join(rig.cwd, output.trim()), "");
  await rig.turn(`$ ${step("één")}; ${step("two")}`, { onEvent });
  expect(rig.eventsOf("toolOutput").map(({ output }) => output)).toEqual(["één\n", "two\n"]);
});
