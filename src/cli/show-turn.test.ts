import { Readable } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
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
