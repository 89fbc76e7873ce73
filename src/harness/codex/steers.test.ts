import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { attachedPaths, mediaIn, png } from "../../../test/support/media.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { AppServer } from "./app-server.js";
import { codex } from "./definition.js";

const message = (text, attachments = []) => ({ steerId: randomUUID(), message: text, attachments });

/** A rig whose turns can be steered. `send` resolves when Codex has answered the adapter's `turn/steer`. */
async function steeredRig(options) {
  const rig = await harnessRig("codex", options);
  const signals = new EventEmitter();
  const { call } = AppServer.prototype;
  const calls = vi.spyOn(AppServer.prototype, "call").mockImplementation(function (method, params) {
    return call.call(this, method, params).finally(() => signals.emit(method));
  });
  onTestFinished(() => calls.mockRestore());
  const turn = rig.harness.turn.bind(rig.harness);
  let sent = [];
  const add = (steer) => {
    sent.push(steer);
    signals.emit("sent");
  };
  rig.harness.turn = (request, emit, signal, host) => {
    sent = [...(request.steers ?? [])];
    const steers = async ({ after, closing }) => {
      if (closing) options.onClosing?.(after);
      else if (sent.length <= after) await once(signals, "sent");
      return sent.slice(after);
    };
    return turn(request, emit, signal, { ...host, steers });
  };
  return Object.assign(rig, {
    add,
    async send(steer) {
      add(steer);
      await once(signals, "turn/steer");
    },
    /** In how many lines of the transcript the guest would find each. */
    held(steers) {
      const lines = rig.transcriptText().split("\n");
      return steers.map(
        ({ steerId }) => lines.filter((line) => codex.transcripts.holdsSteer(Buffer.from(line), steerId)).length,
      );
    },
    readIds: () => rig.eventsOf("steerRead").map(({ steerId }) => steerId),
  });
}

const idsOf = (steers) => steers.map(({ steerId }) => steerId);

test("messages are read once, at the next step: before the turn, during a command and after the answer", async () => {
  const rig = await steeredRig({ onClosing: (after) => after === 3 && rig.add(late) });
  const picture = join(rig.cwd, "a.png");
  rig.write(picture, png());
  const early = [message("first"), message("$ until [ -e sent ]; do sleep 0.05; done")];
  const [during, late] = [message("during", [picture]), message("late")];
  const onEvent = async ({ type }) => {
    if (type !== "toolStarted") return;
    await rig.send(during);
    expect(rig.held([...early, during])).toEqual([1, 1, 0]);
    rig.writeAll({ "work/sent": "" });
  };
  const { content } = await rig.turn("go", { steers: early, onEvent });

  const all = [...early, during, late];
  const prompts = ["go", ...all.map((steer) => steer.message)];
  expect(rig.requests.map((request) => request.prompts)).toEqual([3, 4, 5].map((count) => prompts.slice(0, count)));
  expect([mediaIn(rig.requests[1]).length, attachedPaths(rig.requests[1])]).toEqual([1, [picture]]);
  expect(content).toMatch(/You said: during\n\n.*You said: late$/);
  expect([rig.readIds(), rig.held(all)]).toEqual([idsOf(all), [1, 1, 1, 1]]);
  const order = rig.events.map(({ type }) => type).filter((type) => !/usage|toolOutput/.test(type));
  expect(order.join(" ").replace(/( text)+/g, " text")).toBe(
    "steerRead steerRead toolStarted toolCompleted steerRead text steerRead text",
  );
  rig.expectExactUsage();
});

test(
  "a message during the last request lets that finish, and gets a structured answer of its own",
  ALL_ONLY,
  async () => {
    const script = async ({ prompt }) => {
      if (prompt === "go") await rig.send(message("again"));
      return { output: { to: prompt } };
    };
    const rig = await steeredRig({ script });
    const outputSchema = { type: "object", properties: { to: { type: "string" } }, required: ["to"] };
    expect((await rig.turn("go", { outputSchema })).output).toEqual({ to: "again" });
    expect(rig.requests).toHaveLength(2);
    rig.expectExactUsage();
  },
);

test("a message survives a request that fails, and a compaction", ALL_ONLY, async () => {
  const [inFailure, inCompaction] = [message("one"), message("two")];
  const script = async ({ prompt, compaction }) => {
    if (compaction) rig.add(inCompaction);
    if (prompt !== "go") return undefined;
    await rig.send(inFailure);
    return { streamError: "contextTooLong" };
  };
  const rig = await steeredRig({ script });
  expect((await rig.turn("go")).content).toMatch(/You said: two$/);
  expect(rig.requests.at(-1).prompts).toEqual(["go", "one", "two"]);
  expect([rig.readIds(), rig.held([inFailure, inCompaction])]).toEqual([idsOf([inFailure, inCompaction]), [1, 1]]);
});

test(
  "a message that a pause left unread is in the first request after it, and so after a savepoint",
  ALL_ONLY,
  async () => {
    const rig = await steeredRig({ script: replies({ go: [{ ask: [{ text: "Which?", options: ["a", "b"] }] }] }) });
    const steers = [message("one")];
    const asking = { questions: true, approvals: false };
    const { deferred } = await rig.turn("go", {
      ...asking,
      decide: () => rig.send(steers[0]).then(() => ({ type: "defer" })),
    });
    expect([rig.readIds(), rig.held(steers)]).toEqual([[], [0]]);

    await rig.turn("go", { ...asking, deferred, steers, decide: () => ({ type: "allow", answers: { q1: ["a"] } }) });
    expect(rig.requests.map(({ prompts }) => prompts)).toEqual([["go", "one"]]);
    await rig.turn("go", { resumed: { answer: "" }, note: "<turn_note>Go on.</turn_note>", steers: [message("two")] });
    expect(rig.requests).toMatchObject([{ prompts: ["go", "one", "two"], raw: expect.stringContaining("Go on.") }]);
  },
);

test("an interrupt with a message unread asks the model nothing more", ALL_ONLY, async () => {
  const stop = new AbortController();
  const unread = message("unread");
  const script = async ({ prompt }) => {
    if (prompt !== "go") return undefined;
    await rig.send(unread);
    stop.abort(new Error("Stopped"));
    return { hang: true };
  };
  const rig = await steeredRig({ script });
  await expect(rig.turn("go", { signal: stop.signal })).rejects.toThrow("Stopped");
  expect(rig.model.requests).toHaveLength(1);
  expect([rig.readIds().length]).toEqual(rig.held([unread]));
});

test("a message that a hook refuses is given up with a warning", ALL_ONLY, async () => {
  const rig = await steeredRig({ script: async () => void (await rig.send(message("forbidden"))) });
  const command = "if grep -q forbidden; then echo No >&2; exit 2; fi";
  rig.writeAll({
    "work/.codex/hooks.json": { hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command }] }] } },
  });
  expect((await rig.turn("go")).content).toMatch(/You said: go$/);
  expect([rig.readIds(), rig.eventsOf("warning")]).toMatchObject([[], [{ message: expect.stringContaining("hook") }]]);
});
