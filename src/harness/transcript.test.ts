import { appendFileSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { harnessRig, KINDS, replies } from "../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { checkTranscriptGrew, readTranscriptMark } from "./transcript.js";

const refused = { code: "native_state_missing" };

describe.each(KINDS)("%s", (kind) => {
  const grew = (rig, before) => checkTranscriptGrew(before, kind, rig.stateDir, rig.nativeId);
  const markOf = (rig) => readTranscriptMark(kind, rig.stateDir, rig.nativeId);

  test("a cut stream, a compaction, an interrupt and a restart all count as growth", async () => {
    let cuts = 0;
    const script = (request) =>
      request.prompt === "cut" && cuts++ === 0
        ? { cut: true }
        : replies({ hang: [{ hang: true, text: "Hm" }] })(request);
    const rig = await harnessRig(kind, { script });
    await rig.turn("$ head -c 100000 /dev/urandom");
    let mark = await grew(rig, undefined);
    const step = async (prompt, options) => {
      const result = await rig.turn(prompt, options).catch((error) => error);
      await rig.harness.settle();
      const next = await grew(rig, mark);
      expect(next.size).toBeGreaterThan(mark.size);
      mark = next;
      return result;
    };

    expect((await step("cut")).content).toMatch(/^\[scripted\] This is turn/);
    await step("/compact");
    rig.expectExactUsage();
    expect(readFileSync(mark.path, "utf8")).toMatch(/"compact_boundary"|"type":"compacted"/);
    await step("after");
    expect(rig.requests[0].raw).not.toMatch(/"type":"(tool_result|function_call_output)"/);
    rig.expectExactUsage();

    const abort = new AbortController();
    expect(await step("hang", { signal: abort.signal, onEvent: ({ type }) => type === "text" && abort.abort() })).toBe(
      abort.signal.reason,
    );
    await rig.moveTranscript();
    expect(await step("cold")).toMatchObject({ nativeId: rig.nativeId });
    rig.expectExactUsage();
  });

  test.each([
    ["deletes", "rm $T"],
    ["empties", ": > $T"],
    ["replaces", "tail -n +2 $T > copy; cat copy copy copy > $T"],
    ["adds rubbish to", "echo rubbish >> $T"],
  ])("an agent that %s its transcript is caught, in a first turn and a later one", ALL_ONLY, async (_verb, command) => {
    const rig = await harnessRig(kind);
    const prompt = `$ T=$(ls -t $(find ../state -name '*-*.jsonl') | head -1); ${command}`;
    await rig.turn("one");
    const before = await markOf(rig);
    await rig.turn(prompt);
    await expect(grew(rig, before)).rejects.toMatchObject(refused);
    if (command.includes("copy")) return;
    await rig.turn(prompt, { nativeId: undefined });
    await expect(grew(rig, undefined)).rejects.toMatchObject(refused);
  });

  test("a transcript that is unchanged, cut inside a line, empty, a link or missing is refused", async () => {
    const rig = await harnessRig(kind);
    await rig.turn("one");
    await rig.harness.close();
    const mark = await markOf(rig);
    await expect(grew(rig, mark)).rejects.toMatchObject(refused);
    writeFileSync(`${mark.path}.copy`, readFileSync(mark.path));
    for (const damage of [
      () => appendFileSync(mark.path, '{"half":'),
      () => writeFileSync(mark.path, ""),
      () => rmSync(mark.path),
      () => symlinkSync(`${mark.path}.copy`, mark.path),
    ]) {
      damage();
      await expect(markOf(rig)).rejects.toMatchObject(refused);
    }
  });
});
