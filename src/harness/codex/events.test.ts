import { expect, test } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

const todos = [
  { text: "Read", status: "in_progress" },
  { text: "Write", status: "pending" },
];
const WAIT = { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } };

test("reasoning, to-do lists and compactions are reported, and all that a subagent does names its call", async () => {
  const toAgent = (tool, args) => ({ tool, namespace: "collaboration", args });
  const script = replies({
    go: [
      { todos, reasoning: "First a list." },
      toAgent("spawn_agent", { task_name: "w", message: "sub", fork_turns: "none" }),
      WAIT,
      { text: "Done." },
    ],
    sub: [{ todos, reasoning: "Mine." }, { shell: "echo hi" }, { text: "Found it." }],
  });
  const rig = await harnessRig("codex", { script });
  expect((await rig.turn("go")).content).toBe("Done.");
  expect(rig.requests[0].body.reasoning.summary).toBe("auto");
  expect(rig.events.slice(0, 2)).toEqual([
    { type: "reasoning", text: "First a list." },
    { type: "todos", todos },
  ]);
  const { id } = rig.events.find(({ name }) => name === "spawn_agent");
  const nested = rig.events.filter(({ parentCallId }) => parentCallId === id);
  expect(nested.slice(0, 3)).toMatchObject([{ type: "reasoning", text: "Mine." }, { todos }, { name: "exec_command" }]);
  expect(
    nested
      .slice(3)
      .map(({ type, text }) => type === "subagentText" && text)
      .join(""),
  ).toBe("Found it.");

  await rig.turn("/compact");
  expect(rig.eventsOf("compaction").map(({ stage }) => stage)).toEqual(["started", "completed"]);
});

test("a subagent of an earlier turn names the call that woke it", ALL_ONLY, async () => {
  const toAgent = (tool, args) => [{ tool, namespace: "collaboration", args }, WAIT];
  const script = replies({
    one: toAgent("spawn_agent", { task_name: "w", message: "first", fork_turns: "none" }),
    two: toAgent("followup_task", { target: "w", message: "second" }),
  });
  const rig = await harnessRig("codex", { script });
  await rig.turn("one");
  await rig.turn("two");
  const [call] = rig.eventsOf("toolStarted");
  expect([call.name, rig.eventsOf("subagentText")[0].parentCallId]).toEqual(["followup_task", call.id]);
});

test("a command's output comes while it runs, in few events and up to the limit", async () => {
  const rig = await harnessRig("codex");
  const command = "until [ -e seen ]; do echo waiting; sleep 0.05; done; yes é | head -c 100000000";
  await rig.turn(`$ ${command}`, {
    maxToolOutputBytes: 100_000,
    onEvent: ({ type }) => type === "toolOutput" && rig.writeAll({ "work/seen": "" }),
  });
  const outputs = rig.eventsOf("toolOutput").map(({ output }) => output);
  expect(outputs[0]).toMatch(/^(waiting\n)+$/);
  expect(outputs.length).toBeLessThan(10);
  expect(Buffer.byteLength(outputs.join(""))).toBeGreaterThan(99_990);
  expect(Buffer.byteLength(outputs.join(""))).toBeLessThanOrEqual(100_000);
});

test("a turn without a model or an effort is back at the default", ALL_ONLY, async () => {
  const rig = await harnessRig("codex");
  const chosenIn = async (settings) => {
    await rig.turn("go", { settings });
    const { body } = rig.requests.at(-1);
    const update = body.input.findLast(({ type }) => type === "configuration_update");
    return [body.model, (update ?? body).reasoning.effort];
  };
  const [model, effort] = await chosenIn({});
  expect(await chosenIn({ reasoningEffort: "xhigh" })).toEqual([model, "xhigh"]);
  expect(await chosenIn({})).toEqual([model, effort]);
  expect(await chosenIn({ model: "gpt-6-sol", reasoningEffort: "high" })).toEqual(["gpt-6-sol", "high"]);
  expect(await chosenIn({})).toEqual([model, effort]);
});

test("an account that may have no summaries of reasoning is answered without them", async () => {
  const refusal = { status: 400, message: "Your organization must be verified to generate reasoning summaries." };
  const rig = await harnessRig("codex", { script: ({ body }) => (body.reasoning.summary ? refusal : undefined) });
  expect((await rig.turn("one")).content).toContain("This is turn 1");
  await rig.turn("two");
  expect(rig.model.requests.map(({ body }) => body.reasoning.summary)).toEqual(["auto", undefined, undefined]);
});
