import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { harnessRig, KINDS, replies } from "../../test/support/harness-rig.js";
import { TurnText } from "./turn-text.js";

const read = (events) =>
  events.reduce((text, event) => {
    if (event.type === "textRetracted") return text.slice(0, text.length - event.length);
    return event.type === "text" ? text + event.text : text;
  }, "");

const inOrder =
  (...all) =>
  () =>
    all.shift();

test("after any retractions, a reader has what it would have had without the retracted parts", () => {
  const part = fc.record({
    message: fc.constantFrom("a", "b"),
    text: fc.string({ minLength: 1 }),
    dropped: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(part), fc.boolean(), (list, followsText) => {
      const parts = list.map((each, index) => ({ ...each, id: String(index) }));
      const [all, kept] = [new TurnText(followsText), new TurnText(followsText)];
      const events = parts.flatMap((each) => all.append(each, each.text));
      events.push(...parts.flatMap(({ id, dropped }) => (dropped ? all.retract([id]) : [])));
      expect(read(events)).toBe(read(parts.flatMap((each) => (each.dropped ? [] : kept.append(each, each.text)))));
      expect(all.answer).toBe(kept.answer);
    }),
  );
});

describe.each(KINDS)("%s", (kind) => {
  test("what is said between calls is set apart in the stream, and is no part of the answer", async () => {
    const go = [{ parts: [{ text: "Looking.", phase: "commentary" }, { shell: "true" }] }, { text: "Done." }];
    const rig = await harnessRig(kind, { script: replies({ go }) });
    expect([(await rig.turn("go")).content, read(rig.events)]).toEqual(["Done.", "Looking.\n\nDone."]);
  });

  test.each([{ cut: true }, { streamError: "server" }, { stop: "filter" }])(
    "the text of a reply that ends in %j is taken back",
    async (fault) => {
      const first = { parts: [{ text: "Looking.", phase: "commentary" }, { shell: "true" }] };
      const broken = { ...fault, text: "The answer is 41 🙂", pace: { tokensPerSecond: 20 } };
      const rig = await harnessRig(kind, { script: inOrder(first, broken, { text: "It is 42." }) });
      expect([(await rig.turn("go")).content, read(rig.events)]).toEqual(["It is 42.", "Looking.\n\nIt is 42."]);
      expect(rig.eventsOf("textRetracted")).toHaveLength(1);
    },
  );
});

test("Claude's answer is whole when it was cut at its length limit and continued", async () => {
  const rig = await harnessRig("claude", {
    script: inOrder({ text: "The first half", stop: "length" }, { text: " and the second." }),
  });
  expect([(await rig.turn("go")).content, read(rig.events)]).toEqual(Array(2).fill("The first half and the second."));
});

test("a turn in which Codex's model says and does nothing is no success", async () => {
  const rig = await harnessRig("codex", { script: () => ({ text: "" }) });
  await expect(rig.turn("go")).rejects.toMatchObject({ code: "model_rejected" });
});

test("Codex's questions and earlier messages are in the answer, each by itself", async () => {
  const go = [
    { tool: "request_user_input_async", args: { questions: [{ title: "Which?", options: ["a", "b"] }] } },
    { tool: "send_message_to_user_async", args: { message: "The build is red." } },
    { text: "Done." },
  ];
  const config = { "tools.experimental_request_user_input.enabled": true };
  const rig = await harnessRig("codex", { script: replies({ go }), settings: { config } });
  const all = "Which?\n- a\n- b\n\nThe build is red.\n\nDone.";
  expect([(await rig.turn("go")).content, read(rig.events)]).toEqual([all, all]);
});
