import { expect, test } from "vitest";
import { RunProgress } from "./progress.js";
import { EMPTY_RESULT } from "./records.js";

const say = (progress, text) => progress.record({ type: "text", text }, 100);
const retract = (progress, length) => progress.record({ type: "textRetracted", length }, 100);

test("a retraction reaches back no further than the attempt's own text", () => {
  const progress = new RunProgress({ ...EMPTY_RESULT, content: "Before the pause." });
  say(progress, " After");
  expect(retract(progress, Number.MAX_SAFE_INTEGER).at(-1).text).toBe(" After\n\n");
  expect(retract(progress, 5)).toEqual([]);
  expect(progress.text).toBe("Before the pause.");
});

test("a retraction never leaves half a character", () => {
  const progress = new RunProgress();
  say(progress, "a😀");
  expect(retract(progress, 1).at(-1)).toEqual({ type: "RunContentRetracted", length: 4, text: "😀\n\n" });
  expect(progress.text).toBe("a");
});

test("a guest cannot keep the host copying a long text by retracting its end again and again", () => {
  const progress = new RunProgress();
  say(progress, "x".repeat(2 ** 24));
  expect(() => {
    for (let round = 0; round < 100; round++) retract(progress, 1);
  }).toThrow(/more than a run can hold/);
});

test("a run's outputs are counted as JSON, and over its pauses", async () => {
  const call = async (progress, id) => {
    progress.record({ type: "toolStarted", id, name: "read", args: {} }, 0);
    progress.record({ type: "toolCompleted", id, result: "\0".repeat(1.5 * 2 ** 20), isError: false }, 2 ** 21);
    await progress.putAway(id, async () => "key");
    return progress.tools;
  };
  const tools = await call(new RunProgress(), "first");
  expect(await call(new RunProgress({ ...EMPTY_RESULT, tools }), "second")).toMatchObject([
    { result: "", stored: { key: "key" } },
    { result: expect.stringMatching(/not kept/) },
  ]);
});
