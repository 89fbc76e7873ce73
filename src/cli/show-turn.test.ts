import { expect, onTestFinished, test, vi } from "vitest";
import { showTurn } from "./show-turn.js";

test("an answer that came whole after a retracted one is printed, and the retracted one is named", async () => {
  const [out, err] = [process.stdout, process.stderr].map((it) => vi.spyOn(it, "write").mockReturnValue(true));
  onTestFinished(() => void vi.restoreAllMocks());
  async function* events() {
    yield { event: "RunContent", content: "Half a th\n\n" };
    yield { event: "CustomEvent", name: "RunContentRetracted", text: "Half a th\n\n", length: 11, reason: "Broke." };
    yield { event: "RunCompleted", content: "Whole", metrics: { input_tokens: 1, output_tokens: 1 }, metadata: {} };
  }
  await showTurn(events(), true);
  expect(out.mock.calls.join("")).toBe("Half a th\n\nWhole\n");
  expect(err.mock.calls.join("")).toContain('Disregard it, from "Half a th" on.');
});
