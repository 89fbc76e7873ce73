import { expect, test } from "vitest";
import { collect, completed, gate, newDb, startModel } from "../../../test/support/agents.js";
import { approveAll, languageModel, notingTool, PROVIDERS } from "../../../test/support/providers.js";
import { onceOn } from "../../../test/support/tiers.js";
import { Agent } from "./agent.js";

const s = { sessionId: "s" };
const look = (n) => ({ tool: "look", args: { n } });
const gif = (letter) => ({ name: `${letter}.gif`, content: Buffer.from(`GIF89a${letter.repeat(54)}`) });
const showsImage = ({ raw }, letter) => raw.includes(gif(letter).content.toString("base64"));

/** Each of `replies` answers one request. A function is first given the means to steer the run. */
async function start(replies, options = {}, provider = "anthropic") {
  const [db, submitted] = [newDb(), gate()];
  const steer = async (message, more?) => agent.steer(await submitted.opened, message, more);
  const scripted = await startModel(() => {
    const reply = replies.shift();
    return typeof reply === "function" ? reply(steer) : reply;
  });
  const model = languageModel(provider, scripted);
  const make = (more = {}) =>
    new Agent({ id: "a", db, model, modelRetries: 0, tools: [notingTool("look", [])], ...options, ...more });
  const agent = make();
  async function run(message, more?) {
    const { runId } = await agent.submit(message, { ...s, ...more });
    submitted.open(runId);
    const events = await collect(agent.resume(runId));
    return { ...(await agent.getRun(runId)), events };
  }
  return { scripted, db, agent, make, run, promptsSent: () => scripted.requests.map(({ prompts }) => prompts.join()) };
}

const after = (message, reply, more?) => (steer) => steer(message, more).then(() => reply);

test.for(PROVIDERS)(
  "on %s a message is read at the next step, one during the answer makes one more, and the history keeps both",
  onceOn("anthropic"),
  async (provider) => {
    const files = [{ name: "hint.txt", content: "Needle" }];
    const replies = [after("left", look(1), { files }), after("and up", { text: "Early" }), { text: "Late" }];
    const { run, agent, scripted, promptsSent } = await start(replies, {}, provider);
    const done = await run("go");
    expect(done).toMatchObject({
      status: "COMPLETED",
      content: "Late",
      steers: [{ afterCalls: 1 }, { afterCalls: 1 }],
    });
    const told = done.events.filter(({ type }) => /Steered|ToolCallCompleted/.test(type));
    expect(told.map(({ type, steer }) => steer?.message ?? type)).toEqual(["ToolCallCompleted", "left", "and up"]);
    completed(await agent.run("next", s));
    expect(promptsSent()).toEqual(["go", "go,left", "go,left,and up", "go,left,and up,next"]);
    expect(scripted.requests[3].raw).toMatch(/look did 1.*Needle.*left.*Early.*and up.*Late.*next/);
  },
);

test("each message is in the conversation once, across a pause, a retry and a lost replica", async () => {
  const lost = gate();
  const replies = [
    after("one", look(1)),
    look(200),
    after("three", { text: "Early" }),
    { status: 500 },
    look(3),
    async (steer) => {
      await steer("four");
      await db.sql("UPDATE lanes SET fence = fence + 1, ready_at = now() WHERE owner IS NOT NULL");
      lost.open();
      return { status: 400 };
    },
    { text: "Done" },
  ];
  const tools = [notingTool("look", [], { readOnly: true, requireApproval: ({ n }) => n > 100 })];
  const { run, agent, db, make, promptsSent } = await start(replies, { tools, retries: 1, delayBetweenRetries: 0 });
  const paused = await run("go");
  expect(await agent.steer(paused.runId, "two")).toMatchObject({ steered: true });
  const continued = agent.continue(paused.runId, approveAll(paused));
  await lost.opened;
  await collect(make({ db: newDb({ schema: db.schema }) }).resume(paused.runId));
  const done = completed(await continued);
  const three = "go,one,two,three";
  expect(promptsSent()).toEqual(["go", "go,one", "go,one,two", three, three, three, `${three},four`]);
  expect([done.steers.map(({ afterCalls }) => afterCalls), done.followedBy]).toEqual([[1, 2, 2, 3], undefined]);
});

test("a message that comes during the last reply that maxSteps allows becomes the next run", async () => {
  const { run, agent, promptsSent } = await start([after("more", { text: "Done" })], { maxSteps: 1 });
  const done = await run("go");
  await collect(agent.resume(done.followedBy));
  expect([done.content, promptsSent()]).toEqual(["Done", ["go", "go,more"]]);
});

test("messages and their files count against the limits, the newest first, and one that is unreadable only warns", async () => {
  const replies = [
    after("b", look(1), { images: [gif("b")] }),
    after("c", look(2), { images: [gif("c")], files: [{ name: "x.bin", content: Buffer.from([0, 1]) }] }),
    { text: "x".repeat(50) },
  ];
  const tools = [notingTool("look", [], { execute: () => "y".repeat(3000) })];
  const { run, make, scripted } = await start(replies, { tools, attachments: { maxBytes: 130 } });
  const done = await run("a", { images: [gif("a")] });
  expect(done).toMatchObject({ status: "COMPLETED", metadata: { warnings: [expect.stringContaining('"x.bin"')] } });
  completed(await make({ history: { maxBytes: 2000 } }).run("d", { ...s, images: [gif("d")] }));
  const shown = scripted.requests.map((request) => [..."abcd"].filter((it) => showsImage(request, it)).join(""));
  expect(shown).toEqual(["a", "ab", "bc", "cd"]);
  expect(scripted.requests[3].prompts).toEqual(["a", "b", "c", "d"]);
  expect(scripted.requests[3].raw).not.toContain("tool_use");
});
