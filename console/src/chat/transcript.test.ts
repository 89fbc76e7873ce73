import { expect, test } from "vitest";
import { advance, EMPTY } from "./transcript.js";

const said = (content) => ({ event: "RunContent", content });
const call = (tool_call_id, result = null) => ({ event: "ToolCallStarted", tool: { tool_call_id, result } });
const notice = (name, fields) => ({ event: "CustomEvent", name, ...fields });
const retrying = (retry) => notice("ModelRetrying", { retry, error_type: "model_unavailable", reason: "529" });
const inChild = (event) => ({ ...event, run_id: "child", parent_run_id: "run", agent_name: "coder" });

function told(...events) {
  const numbered = events.map((event, event_index) => ({ run_id: "run", ...event, event_index }));
  return advance(EMPTY, numbered);
}

const shown = (...events) => told(...events).blocks.map((block) => block.text ?? block.verdict ?? block.key);

test("a handover drops the void calls, and says nothing", () => {
  expect(shown(call("a"), call("b"), notice("RunResumed", { void_tool_calls: ["b"] }))).toEqual(["run a"]);
});

test("a child that resumes drops its own void calls, and not its parent's with the same id", () => {
  const resumed = notice("RunResumed", { void_tool_calls: ["a"], error_type: "computer_lost", reason: "Gone" });
  expect(shown(call("a"), inChild(call("a")), inChild(resumed))).toEqual([
    ...["run a", "child"],
    "The agent's computer stopped unexpectedly. The turn went on from its last saved step.",
  ]);
});

test("a child's wait for the model lasts through the events of other runs", () => {
  expect(shown(inChild(retrying(1)), inChild(retrying(2)), said("Meanwhile"))).toEqual([
    "child",
    expect.stringContaining("retry 2"),
    "Meanwhile",
  ]);
});

test("text goes on in one piece after a wait for the model", () => {
  expect(shown(said("One "), retrying(1), said("two"))).toEqual(["One two"]);
});

test("an interrupted turn does not repeat what it had said as an answer", () => {
  const ended = { event: "RunCompleted", content: "Let me see", stop_reason: "interrupted" };
  expect(shown(said("Let me see"), call("a"), ended)).toEqual(["Let me see", "run a"]);
});

const thought = (reasoning_content, fields = {}) => ({ event: "ReasoningContentDelta", reasoning_content, ...fields });
const printed = (tool_call_id, output) => notice("ToolCallOutput", { tool_call_id, output });
const steered = (steer_id) => notice("RunSteered", { steer: { steer_id, message: "Use pnpm" } });
const listed = (text) => notice("TodosUpdated", { todos: [{ text, status: "pending" }] });
const paused = (tool) => ({ event: "RunPaused", requirements: [{ tool_execution: { tool_call_id: "p", ...tool } }] });
const continued = (answer) => ({ event: "RunContinued", approvals: [{ tool_call_id: "p", ...answer }] });

/** Saved after its first four events. */
const LOST = [
  ...[listed("kept"), call("a"), printed("a", "1"), thought("Saved")],
  ...[thought(", and lost"), printed("a", "2"), steered("s"), listed("lost"), { event: "CompressionStarted" }],
  notice("RunResumed", { void_from: 4, void_tool_calls: [] }),
];

test("a resumed turn takes back the detail since its savepoint, in the middle of a text too", () => {
  expect(shown(...LOST)).toEqual(["1", "Saved"]);
  expect(told(...LOST).todos).toMatchObject([{ todos: [{ text: "kept" }] }]);
});

test("a member's savepoint counts the member's own events, and voids nothing of the team's", () => {
  const events = LOST.flatMap((event) => [inChild(event), thought(".")]);
  expect(shown(said("First"), ...events)).toEqual(["First", "child", "..........", "1", "Saved"]);
});

test("a steer that is read again after a retry is shown once, at its new place", () => {
  const retried = notice("RunRetried", { error_type: "computer_lost", reason: "Gone" });
  expect(shown(call("a"), steered("s"), retried, steered("s"), call("b")).slice(1)).toEqual(["run steer s", "run b"]);
});

test("a retry leaves nothing of a subagent for a later call with the same id", () => {
  const aside = notice("SubagentContent", { text: "Looking", parent_call_id: "a" });
  const retried = notice("RunRetried", { error_type: "computer_lost", reason: "Gone" });
  expect(shown(call("a"), aside, thought("Hm", { parent_call_id: "a" }), retried, call("a")).slice(1)).toEqual([
    "run a",
  ]);
});

test("what a subagent does goes under its call, and does not split the answer", () => {
  const inner = { parent_call_id: "a" };
  const { blocks } = told(
    ...[call("a"), said("One "), notice("SubagentContent", { text: "Looking", ...inner })],
    ...[{ ...call("b"), ...inner }, said("two")],
  );
  expect(blocks.map(({ parent, text, key }) => `${parent}: ${text ?? key}`)).toEqual([
    ...["run: run a", "run: One two", "run a: Looking", "run a: run b"],
  ]);
});

test("each plan takes the place of its streamed text, and gets its own answer", () => {
  const { blocks } = told(
    ...[said("Let me see.\n\n1. A"), paused({ plan: "1. A" }), continued({ confirmed: false })],
    ...[said("\n\n1. B\n"), paused({ plan: "1. B" }), continued({ confirmed: true })],
  );
  expect(blocks.map(({ kind, text, answer }) => [kind, text, answer?.confirmed])).toEqual([
    ["text", "Let me see.", undefined],
    ["plan", "1. A", false],
    ["plan", "1. B", true],
  ]);
});

test("a call that asked stays its questions and their answers, when it is begun again and ends", () => {
  const answers = { 1: ["Postgres"] };
  const events = [
    call("p"),
    paused({ questions: [{ id: "1" }] }),
    continued({ answers }),
    call("p"),
    call("p", "Done"),
  ];
  expect(told(...events).blocks).toMatchObject([{ kind: "asked", answer: { answers } }]);
});
