import { Chat } from "@ai-sdk/react";
import { validateUIMessages } from "ai";
import { expect, test } from "vitest";
import { collect, eventually, functionAgent, harnessAgent, startModel } from "../../../../test/support/agents.js";
import { faulty } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { TurnholdClient, withoutRetracted } from "../../../client/index.js";

const LOST = { code: "computer_lost", message: "The computer was lost." };
const OVERLOADED = { code: "model_unavailable", message: "Overloaded" };

const say = (content) => ({ type: "RunContent", content });
const start = (id) => ({ type: "ToolCallStarted", tool: { id, name: "run", args: {} } });
const end = (id, result) => ({ type: "ToolCallCompleted", tool: { ...start(id).tool, result, isError: false } });
const resume = (voidToolCalls, error?) => ({ type: "RunResumed", attempt: 2, voidFrom: 1, voidToolCalls, error });
const retrying = (retry) => ({ type: "ModelRetrying", retry, delaySeconds: retry / 2, error: OVERLOADED });

const transportTo = (api, id) =>
  new TurnholdClient({ url: "http://localhost", fetch: faulty(api) }).agent(id).chatTransport();
const gist = (parts) =>
  parts
    .filter(({ type }) => type !== "step-start" && type !== "data-usage")
    .map((part) => part.text ?? part.output ?? part.state ?? part.type);

/** The parts of the answer to a run that has these events, as they were streamed and as the history has them. */
async function answerTo(...events) {
  const agent = functionAgent({ id: "told" }, async ({ attempt }) => {
    for (const event of events) await attempt.report.announce(event);
    return { content: "Done" };
  });
  const api = await startApi({ agents: [agent] });
  const transport = transportTo(api, "told");
  const chat = new Chat({ id: "c", transport });
  await chat.sendMessage({ text: "go" });
  expect(chat.error).toBeUndefined();
  const [, stored] = await validateUIMessages({ messages: await transport.messages("c") });
  return { api, runId: stored.id, live: chat.lastMessage.parts, stored: stored.parts };
}

test("a resumed turn's void text and calls are gone from the message and from the history", async () => {
  const lost = [say("Lost"), start("b"), end("b", "void"), start("c")];
  const retraction = { type: "RunContentRetracted", length: 4, text: "Lost" };
  const after = [start("d"), end("d", "two"), say("Done")];
  const { live, stored } = await answerTo(
    start("a"),
    end("a", "one"),
    ...lost,
    retraction,
    resume(["b", "c"], LOST),
    ...after,
  );
  expect(gist(withoutRetracted(live))).toEqual(["one", "data-resume", "two", "Done"]);
  expect(gist(stored)).toEqual(["one", "two", "Done"]);
});

test("a void call that was under way is settled at once, for a page that drops nothing", async () => {
  const { live } = await answerTo(start("a"), resume(["a"], LOST));
  expect(live.slice(1, 3)).toMatchObject([
    { state: "output-error", errorText: "The turn went on from before this call." },
    { type: "data-resume", data: { attempt: 2, void_tool_calls: ["a"], reason: LOST.message } },
  ]);
});

test("a call that ends a second time has one part, with its second result", async () => {
  const { live, stored } = await answerTo(
    start("a"),
    end("a", "first"),
    say("So"),
    resume([], LOST),
    end("a", "cut"),
    say("Done"),
  );
  expect(gist(withoutRetracted(live))).toEqual(["cut", "So", "data-resume", "Done"]);
  expect(gist(stored)).toEqual(["cut", "SoDone"]);
});

test("a new call that has a void one's id is shown", async () => {
  const { live, stored } = await answerTo(start("a"), resume(["a"], LOST), start("a"), end("a", "new"), say("Done"));
  expect([gist(withoutRetracted(live)), gist(stored)]).toEqual([
    ["data-resume", "new", "Done"],
    ["new", "Done"],
  ]);
});

test("a handover leaves no trace in the message", async () => {
  expect(gist((await answerTo(say("Do"), resume([]), say("ne"))).live)).toEqual(["Done"]);
});

test("each outage of the model is one part, with its latest retry, and none in the history", async () => {
  const { live, stored } = await answerTo(retrying(1), retrying(2), say("Do"), retrying(1), say("ne"));
  expect(live.slice(1).map(({ data, text }) => data ?? text)).toEqual([
    { retry: 2, delay_seconds: 1, reason: "Overloaded" },
    "Do",
    { retry: 1, delay_seconds: 0.5, reason: "Overloaded" },
    "ne",
  ]);
  expect(gist(stored)).toEqual(["Done"]);
});

test("on the wire they are custom events that fit the published schema", async () => {
  const { api, runId } = await answerTo(resume(["a"], LOST), resume([]), retrying(1));
  const frames = await collect((await api.post(`/agents/told/runs/${runId}/resume`)).frames);
  expect(frames.filter(({ event }) => event === "CustomEvent")).toMatchObject([
    { name: "RunResumed", attempt: 2, void_from: 1, void_tool_calls: ["a"], error_type: LOST.code },
    { name: "RunResumed", void_tool_calls: [] },
    { name: "ModelRetrying", retry: 1, delay_seconds: 0.5, reason: "Overloaded" },
  ]);
});

describeLocal("in a sandbox", () => {
  test("a turn that loses its computer ends with the same message as its history has", ALL_ONLY, async () => {
    const replies = [
      { shell: "sleep 0.2; echo one" },
      { parts: [{ text: "Lost" }, { shell: "sleep 600" }] },
      { text: "Done" },
    ];
    const [model, sandbox] = [await startModel(() => replies.shift()), localSandbox()];
    const api = await startApi({ agents: [harnessAgent("claude", { model, sandbox, savepointSeconds: 0.1 })] });
    const transport = transportTo(api, "coder");
    const chat = new Chat({ id: "c", transport });
    const sent = chat.sendMessage({ text: "go" });
    await eventually(() => expect(chat.lastMessage.parts.at(-1).input?.command).toBe("sleep 600"));
    const [computer] = await sandbox.list((await api.db.open()).namespace);
    await Promise.all([sent, sandbox.destroy(computer.id)]);
    expect(gist(withoutRetracted(chat.lastMessage.parts))).toEqual(["one", "data-resume", "Done"]);
    expect(gist((await transport.messages("c"))[1].parts)).toEqual(["one", "Done"]);
  });
});
