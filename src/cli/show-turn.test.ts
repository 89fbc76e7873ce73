import { Readable } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { rowsOf } from "../../test/support/screen.js";
import { showTurn } from "./show-turn.js";

async function printed(events) {
  const spies = [process.stdout, process.stderr].map((it) => vi.spyOn(it, "write").mockReturnValue(true));
  onTestFinished(() => void vi.restoreAllMocks());
  await showTurn(Readable.from(events), true);
  return spies.map(({ mock }) => mock.calls.join(""));
}

const completed = {
  event: "RunCompleted",
  content: "Whole",
  metrics: { input_tokens: 1, output_tokens: 1 },
  metadata: {},
};

test("an answer that came whole after a retracted one is printed, and the retracted one is named", async () => {
  const [out, err] = await printed([
    { event: "RunContent", content: "Half a th\n\n" },
    { event: "CustomEvent", name: "RunContentRetracted", text: "Half a th\n\n", length: 11, reason: "Broke." },
    completed,
  ]);
  expect(out).toBe("Half a th\n\nWhole\n");
  expect(err).toContain('Disregard it, from "Half a th" on.');
});

test("a run's warnings go to standard error, as plain text", async () => {
  const [out, err] = await printed([{ ...completed, metadata: { warnings: ["Ended: \x1b]0;sleep 9"] } }]);
  expect([out, err]).toEqual(["Whole\n", expect.stringContaining("Warning: Ended: ]0;sleep 9")]);
});

test("a retry of the model is shown with its reason and its delay", async () => {
  const retrying = { event: "CustomEvent", name: "ModelRetrying", retry: 2, delay_seconds: 4, reason: "Overloaded." };
  expect((await printed([retrying]))[1]).toBe("Waiting for the model: retry 2 in 4.0 s. Overloaded.\n");
});

const resumed = {
  event: "CustomEvent",
  name: "RunResumed",
  reason: "Handed over.",
  attempt: 2,
  void_from: 3,
  void_tool_calls: [],
};

test("a turn that goes on after a loss says why, and which calls no longer hold", async () => {
  expect(
    (await printed([{ ...resumed, reason: "Lost.", error_type: "lease_lost", void_tool_calls: ["a", "b"] }]))[1],
  ).toBe("Lost. Going on from the last savepoint, which is before the last 2 tool calls.\n");
});

test("a handover is not shown", async () => {
  expect(await printed([resumed])).toEqual(["", ""]);
});

const text = (content) => ({ event: "RunContent", content });
const custom = (name, fields) => ({ event: "CustomEvent", name, ...fields });
const thinks = (reasoning_content, parent_call_id?) => ({
  event: "ReasoningContentDelta",
  reasoning_content,
  parent_call_id,
});
const call = (stage, tool_call_id, more?) => ({
  event: `ToolCall${stage}`,
  tool: { tool_call_id, tool_name: "Bash", tool_args: { command: tool_call_id }, ...more },
});
const output = (tool_call_id, piece) => custom("ToolCallOutput", { tool_call_id, output: piece });

test("what happens beside the answer puts nothing in it, not even a line break", async () => {
  const [out] = await printed([
    text("One "),
    custom("UsageUpdated"),
    thinks("Hm.\nWell.", "task"),
    call("Started", "ls", { parent_call_id: "task" }),
    { event: "CompressionStarted", parent_call_id: "task" },
    text("line."),
    completed,
  ]);
  expect(out).toBe("One line.\n");
});

test("each stretch of reasoning is one short line", async () => {
  const [, err] = await printed([
    ...[thinks("First "), thinks("this.\nThen"), thinks(" that."), call("Started", "ls")],
    ...[thinks("x".repeat(500)), text("So."), thinks("Last."), { event: "RunCancelled" }],
  ]);
  expect(err.split("\n").slice(0, 4)).toEqual(["~ First this.…", "> Bash: ls", `~ ${"x".repeat(160)}…`, "~ Last."]);
});

test("what a subagent does is indented below the call that started it", async () => {
  const inside = { parent_call_id: "task" };
  const [, err] = await printed([
    ...[call("Started", "task"), thinks("Look.", "task"), call("Started", "ls", inside)],
    ...[
      call("Completed", "ls", { ...inside, result: "a" }),
      custom("SubagentContent", { ...inside, text: "Found a." }),
    ],
    call("Completed", "task", { result: "done" }),
  ]);
  expect(err).toBe("> Bash: task\n    ~ Look.\n    > Bash: ls\n      a\n    Found a.\n  done\n");
});

test("a running command's output is shown once, up to 20 lines", async () => {
  const lines = Array.from({ length: 30 }, (_, index) => `line ${index}`);
  const result = `${lines.join("\n")}\n`;
  const pieces = result.match(/.{1,5}/gs).map((piece) => output("seq", piece));
  const [, err] = await printed([call("Started", "seq"), ...pieces, call("Completed", "seq", { result })]);
  expect(err).toBe(`${["> Bash: seq", ...lines.slice(0, 20), "… 10 more lines"].join("\n  ")}\n`);
});

test("the to-do list is shown whole, and then only where it changes", async () => {
  const list = (...statuses) =>
    custom("TodosUpdated", { todos: statuses.map((status, index) => ({ text: `step ${index}`, status })) });
  const [, err] = await printed([
    list("in_progress", "pending"),
    list("completed", "pending"),
    list("completed", "pending"),
  ]);
  expect(err).toBe("To do: 0 of 2 done\n  [>] step 0\n  [ ] step 1\nTo do: 1 of 2 done\n  [x] step 0\n");
});

test("a plan is printed once, whether or not it was streamed", async () => {
  const paused = { event: "RunPaused", tools: [{ plan: "The plan" }] };
  const rejected = { ...completed, content: "The plan", stop_reason: "plan_denied" };
  const outs = [];
  for (const events of [[text("The plan"), paused], [paused], [rejected]]) {
    outs.push((await printed(events))[0]);
    vi.restoreAllMocks();
  }
  expect(outs).toEqual(["The plan\n", "The plan\n", ""]);
});

test("no event can send a control sequence to the terminal", async () => {
  const evil = "a\x1b[2J\x9b2J\x07\rb";
  const all = await printed([
    ...[thinks(evil), text(evil), call("Started", evil), output(evil, `${evil}\n`)],
    custom("SubagentContent", { parent_call_id: evil, text: evil }),
    custom("TodosUpdated", { todos: [{ text: evil, status: "pending" }] }),
    custom("RunSteered", { steer: { message: evil } }),
    call("Completed", evil, { result: evil }),
    { event: "RunPaused", tools: [{ plan: `${evil}!` }] },
  ]);
  expect(all.join("")).not.toMatch(/[^\P{Cc}\n]/u);
  expect(all.join("").match(/a\[2J2Jb/g)).toHaveLength(8);
});

test("output whose start the harness left out is not repeated by the result", async () => {
  const events = [call("Started", "seq"), output("seq", "2\n3\n"), call("Completed", "seq", { result: "1\n2\n3\n" })];
  expect((await printed(events))[1]).toBe("> Bash: seq\n  2\n  3\n  … 1 more line\n");
});

const progress = (message) => ({ event: "CustomEvent", name: "WorkspaceProgress", stage: "fetch", message });

test("a set-up's output is shown whole and once, and a pipe gets no progress", async () => {
  const tool = { tool_call_id: "s", tool_name: "workspace_setup", tool_args: { command: "make" } };
  const lines = Array.from({ length: 30 }, (_, index) => `line ${index}`);
  const pieces = [`${lines.join("\n")}\n1%\r`, "99%\r\nno end"];
  const [, err] = await printed([
    progress("Receiving objects"),
    { event: "ToolCallStarted", tool },
    ...pieces.map((output) => ({ event: "CustomEvent", name: "ToolCallOutput", tool_call_id: "s", output })),
    { event: "ToolCallCompleted", tool: { ...tool, result: pieces.join(""), tool_call_error: true } },
  ]);
  expect(err).toBe(`${["> workspace_setup: make", ...lines, "99%", "no end", "(failed)"].join("\n  ")}\n`);
});

test("at a terminal, progress is one line that fits, and that the next output replaces", async () => {
  const { isTTY, columns } = process.stderr;
  Object.assign(process.stderr, { isTTY: true, columns: 20 });
  vi.stubEnv("TERM", "xterm");
  onTestFinished(() => {
    Object.assign(process.stderr, { isTTY, columns });
    vi.unstubAllEnvs();
  });
  const steps = [progress("Receiving objects: 45% (4500/10000)"), progress("Restoring")];
  const [, err] = await printed([...steps, { event: "CompressionCompleted" }]);
  expect(rowsOf(err.slice(0, err.indexOf("Restoring") + 9), 20)).toEqual(["Restoring"]);
  expect(rowsOf(err, 80)).toEqual(["The conversation has been summarised.", ""]);
});
