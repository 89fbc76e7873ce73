import { expect, test } from "vitest";
import { advance, EMPTY } from "./transcript.js";

const said = (content) => ({ event: "RunContent", content });
const call = (tool_call_id, result = null) => ({ event: "ToolCallStarted", tool: { tool_call_id, result } });
const notice = (name, fields) => ({ event: "CustomEvent", name, ...fields });
const retrying = (retry) => notice("ModelRetrying", { retry, error_type: "model_unavailable", reason: "529" });
const inChild = (event) => ({ ...event, run_id: "child", parent_run_id: "run", agent_name: "coder" });

function shown(...events) {
  const numbered = events.map((event, event_index) => ({ run_id: "run", ...event, event_index }));
  return advance(EMPTY, numbered).blocks.map((block) => block.text ?? block.verdict ?? block.key);
}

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
