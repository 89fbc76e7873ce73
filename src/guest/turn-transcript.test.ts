import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { harnessRig } from "../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { TurnTranscript } from "./turn-transcript.js";

test("a call that Codex has reported as ended is waited for until its result is written", ALL_ONLY, async () => {
  const rig = await harnessRig("codex");
  const ended = [];
  await rig.turn("$ echo hello", { onEvent: (event) => event.type === "toolCompleted" && ended.push(event.id) });
  await rig.harness.close();
  const path = rig.transcript();
  const whole = readFileSync(path, "utf8");
  const resultAt = whole.lastIndexOf("\n", whole.indexOf('"function_call_output"')) + 1;
  writeFileSync(path, whole.slice(0, resultAt));

  const transcript = new TurnTranscript({ settings: { kind: "codex" } }, rig.stateDir);
  const written = transcript.awaitResult(rig.nativeId, ended[0], 600_000).then(() => readFileSync(path, "utf8"));
  await transcript.awaitResult(rig.nativeId, ended[0], 20);
  appendFileSync(path, whole.slice(resultAt));
  expect(await written).toBe(whole);
});
