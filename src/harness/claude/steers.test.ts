import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { harnessRig } from "../../../test/support/harness-rig.js";
import { mediaIn, PDF, png } from "../../../test/support/media.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { holdsSteer } from "./steer-id.js";

const message = (text, ...attachments) => ({ steerId: randomUUID(), message: text, attachments });
const idsOf = (steers) => steers.map(({ steerId }) => steerId);
const timesIn = ({ body }, text) => JSON.stringify(body.messages).split(text).length - 1;

/** `steps` are the model's replies in their order. A function gives one, and can steer meanwhile. */
async function steeredRig(steps, options) {
  const script = (request) => {
    const step = steps.shift();
    return typeof step === "function" ? step(request) : step;
  };
  const rig = await harnessRig("claude", { script, ...options });
  const signals = new EventEmitter();
  const turn = rig.harness.turn.bind(rig.harness);
  let sent = [];
  rig.harness.turn = (request, emit, signal, host) => {
    sent = [...(request.steers ?? [])];
    const steers = async ({ after, closing }) => {
      signals.emit(`has ${after}`);
      if (!closing && sent.length <= after) await once(signals, "sent");
      return sent.slice(after);
    };
    return turn(request, emit, signal, { ...host, steers });
  };
  return Object.assign(rig, {
    /** Resolves once the adapter has them. */
    async steer(...steers) {
      sent.push(...steers);
      signals.emit("sent");
      await once(signals, `has ${sent.length}`);
    },
    steering: (steers, reply) => () => rig.steer(...steers).then(() => reply),
    read: () => idsOf(rig.eventsOf("steerRead")),
    /** For each, how many of the transcript's lines put it in the conversation. */
    held(steers) {
      const lines = rig.transcriptText().split("\n");
      return steers.map(({ steerId }) => lines.filter((line) => holdsSteer(Buffer.from(line), steerId)).length);
    },
  });
}

test("the model reads each message once and as text, after a call or after its answer", async () => {
  const [early, late] = [
    [message("/clear"), message("see @a.txt")],
    [message("/model haiku"), message("and @a.txt")],
  ];
  const steps = [];
  const rig = await steeredRig(steps);
  rig.write(join(rig.cwd, "a.txt"), "The file's text.");
  steps.push(rig.steering(early, { shell: "echo hi" }), rig.steering(late, { text: "One." }), { text: "Two." });

  expect((await rig.turn("go")).content).toBe("One.\n\nTwo.");
  const texts = [...early, ...late].map(({ message }) => message);
  expect(rig.requests.map(({ prompts }) => prompts)).toEqual([["go"], ["go", ...texts.slice(0, 2)], ["go", ...texts]]);
  expect(rig.requests[2].raw).not.toContain("The file's text.");
  const order = rig.events.flatMap(({ type, steerId }) => steerId ?? (/^(text|toolCompleted)$/.test(type) ? type : []));
  expect(order.filter((each, at) => each !== order[at - 1])).toEqual([
    "toolCompleted",
    ...idsOf(early),
    "text",
    ...idsOf(late),
    "text",
  ]);
  expect(rig.held([...early, ...late, message("unsent")])).toEqual([1, 1, 1, 1, 0]);
  rig.expectExactUsage();
});

test("messages with images and PDFs are read at the next step, whole and in their order", async () => {
  const steps = [];
  const rig = await steeredRig(steps);
  rig.writeAll({ "work/c.csv": "a,b" });
  rig.write(join(rig.cwd, "a.png"), png());
  rig.write(join(rig.cwd, "b.pdf"), PDF);
  const [image, pdf, table] = ["a.png", "b.pdf", "c.csv"].map((name) => join(rig.cwd, name));
  const steers = [message("first"), message("look", image, pdf), message("count", table)];
  steps.push(rig.steering(steers.slice(0, 2), { shell: "true" }), rig.steering(steers.slice(2), { shell: "true" }));

  await rig.turn("go");
  expect(rig.requests.map(({ prompts }) => prompts.join())).toEqual(["go", "go,first,look", "go,first,look,count"]);
  expect(mediaIn(rig.requests[1]).map(({ type }) => type)).toEqual(["image/png", "application/pdf"]);
  expect(rig.requests[2].raw).toContain(table);
  expect(rig.read()).toEqual(idsOf(steers));
  expect(rig.held(steers)).toEqual([1, 1, 1]);
  rig.expectExactUsage();
});

test("the first request has the messages that came with the turn, and all that it would without them", async () => {
  const rig = await steeredRig([]);
  rig.writeAll({
    "work/CLAUDE.md": "Project rule 7.",
    "work/a.txt": "The file's text.",
    "work/.claude/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: The tidy skill\n---\nFollow the tidy steps.",
  });
  const steers = [message("one"), message("two")];
  await rig.turn("read @a.txt", { steers });
  expect(rig.requests.map(({ prompts }) => prompts)).toEqual([["read @a.txt", "one", "two"]]);
  for (const text of ["Project rule 7.", "The file's text.", "The tidy skill"])
    expect(rig.requests[0].raw).toContain(text);
  expect(rig.read()).toEqual(idsOf(steers));
  expect(rig.held(steers)).toEqual([1, 1]);

  await rig.turn("/tidy", { steers: [message("three")] });
  expect(rig.requests).toMatchObject([{ prompt: "three", raw: expect.stringContaining("Follow the tidy steps.") }]);

  // A message can be handed over again, as when a turn on the host is retried.
  await rig.harness.close();
  const note = "<turn_note>Go on.</turn_note>";
  await rig.turn("unsent", { resumed: { answer: "" }, note, steers: [steers[0]] });
  expect(rig.requests).toMatchObject([{ prompt: "one", raw: expect.stringContaining(note) }]);
});

test.for(["allow", "deny"])(
  "a message waits out a pause, and follows the result of the call: %s",
  ALL_ONLY,
  async (type) => {
    const steers = [message("during the reply"), message("during the pause")];
    const steps = [];
    const rig = await steeredRig(steps);
    steps.push(rig.steering([steers[0]], { shell: "echo ran" }));
    const { deferred } = await rig.turn("go", { decide: () => ({ type: "defer" }) });
    expect([rig.requests.length, rig.read(), rig.held(steers)]).toEqual([1, [], [0, 0]]);

    const { content } = await rig.turn("go", { deferred, steers, decide: () => ({ type, reason: "No." }) });
    expect(rig.requests.map(({ prompts }) => prompts)).toEqual([["go", "during the reply", "during the pause"]]);
    expect(content).toMatch(/^\[scripted\].*during the pause$/);
    expect(rig.events.map(({ type }) => type).slice(0, 3)).toEqual(["toolCompleted", "steerRead", "steerRead"]);
    expect(rig.held(steers)).toEqual([1, 1]);
    rig.expectExactUsage();
  },
);

test("a message that an interrupted turn had not read starts nothing, then or later", ALL_ONLY, async () => {
  const rig = await steeredRig([]);
  await rig.turn("hi");
  const { command, pid } = rig.endlessCommand();
  const stop = new AbortController();
  const turn = rig.turn(`$ ${command}`, { signal: stop.signal });
  await pid;
  await rig.steer(message("never read"));
  stop.abort(new Error("Stopped."));
  await expect(turn).rejects.toThrow("Stopped.");
  await rig.turn("next");
  expect(rig.model.requests.map((request) => timesIn(request, "never read"))).toEqual([0, 0, 0]);
});

test("a message that meets the structured answer is read once, and the next answer counts", ALL_ONLY, async () => {
  const steers = [message("make it two"), message("really")];
  const steps = [];
  const rig = await steeredRig(steps);
  steps.push(rig.steering(steers, { output: { n: 1 } }), { output: { n: 2 } });
  const outputSchema = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  expect((await rig.turn("go", { outputSchema })).output).toEqual({ n: 2 });
  expect(rig.requests.map(({ prompts }) => prompts.join())).toEqual(["go", "go,make it two,really"]);
  expect([rig.read(), rig.held(steers)]).toEqual([idsOf(steers), [1, 1]]);
  rig.expectExactUsage();
});

test("a message is left unread when maxTurns leaves no request for it", ALL_ONLY, async () => {
  const steps = [];
  const rig = await steeredRig(steps, { settings: { maxTurns: 1 } });
  steps.push(rig.steering([message("never read")], { text: "Done." }));
  expect((await rig.turn("go")).content).toBe("Done.");
  expect(rig.read()).toEqual([]);

  steps.push(rig.steering([message("never read")], { shell: "true" }));
  await expect(rig.turn("again")).rejects.toMatchObject({ code: "limit_reached" });
  expect(rig.model.requests.map((request) => timesIn(request, "never read"))).toEqual([0, 0]);
});

test("a message is answered while the turn waits for a background command", ALL_ONLY, async () => {
  const waiting = { shell: "until [ -e go ]; do sleep 0.05; done", background: true };
  const rig = await steeredRig([waiting, { text: "Waiting." }, { shell: "touch go" }]);
  const turn = rig.turn("go");
  await expect.poll(() => rig.transcriptText(), { timeout: 20_000 }).toContain("Waiting.");
  await rig.steer(message("let it end"));
  await turn;
  expect(rig.requests[2]).toMatchObject({ prompt: "let it end", notes: [] });
  expect(rig.eventsOf("warning")).toEqual([]);
});

test("a message that comes while a subagent works is for the main conversation", ALL_ONLY, async () => {
  const steps = [];
  const rig = await steeredRig(steps);
  const agent = { tool: "Agent", args: { description: "Help", prompt: "help" } };
  steps.push(agent, rig.steering([message("for the main one")], { shell: "true" }), { text: "Helped." });
  await rig.turn("go");
  expect(rig.requests.map(({ prompt }) => prompt)).toEqual(["go", "help", "help", "for the main one"]);
});

test("a message that a hook refuses costs a warning, and the prompt is still answered", ALL_ONLY, async () => {
  const steps = [];
  const rig = await steeredRig(steps);
  const hooks = [{ type: "command", command: "if grep -q forbidden; then echo 'Not that.' >&2; exit 2; fi" }];
  rig.writeAll({ "work/.claude/settings.json": { hooks: { UserPromptSubmit: [{ hooks }] } } });
  steps.push(...[{ shell: "true" }, { text: "Done." }].map((reply) => rig.steering([message("forbidden")], reply)));
  expect((await rig.turn("go", { steers: [message("forbidden")] })).content).toBe("Done.");
  expect(rig.requests.map(({ prompts }) => prompts)).toEqual([["go"], ["go"]]);
  expect(rig.eventsOf("warning")).toMatchObject(Array(3).fill({ message: expect.stringContaining("Not that.") }));
});
