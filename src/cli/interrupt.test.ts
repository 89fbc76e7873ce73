import { expect, onTestFinished, test, vi } from "vitest";
import { interruptible } from "./interrupt.js";

/** What a turn has been asked to do after these signals, which come `apartMs` apart. */
function askedBy(signals, { apartMs = 1000, canKeep = true } = {}) {
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => now);
  vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const exit = vi.spyOn(process, "exit").mockReturnValue(undefined);
  const on = vi.spyOn(process, "on").mockReturnThis();
  onTestFinished(() => void vi.restoreAllMocks());
  return interruptible(canKeep, async (stop) => {
    for (const signal of signals) {
      now += apartMs;
      on.mock.calls.find(([name]) => name === signal)[1](signal);
    }
    const asked = ["interrupt", "cancel"].filter((how) => stop[how].aborted);
    return exit.mock.calls.length > 0 ? [...asked, "leave"] : asked;
  });
}

test.each([
  ["SIGINT", "interrupt"],
  ["SIGINT SIGINT", "interrupt cancel"],
  ["SIGINT SIGINT SIGINT", "interrupt cancel leave"],
  ["SIGTERM", "cancel"],
  ["SIGHUP", "cancel"],
  ["SIGTERM SIGTERM", "cancel leave"],
  ["SIGINT SIGHUP", "interrupt"],
])("after %s, a turn is asked to: %s", async (signals, asked) => {
  expect(await askedBy(signals.split(" "))).toEqual(asked.split(" "));
});

test("the echo of a Ctrl-C discards nothing", async () => {
  expect(await askedBy(["SIGINT", "SIGINT"], { apartMs: 10 })).toEqual(["interrupt"]);
});

test("the first Ctrl-C cancels a turn that has nothing to commit", async () => {
  expect(await askedBy(["SIGINT"], { canKeep: false })).toEqual(["cancel"]);
});
