import { Chat } from "@ai-sdk/react";
import { expect, test } from "vitest";
import { advance, EMPTY } from "../console/src/chat/transcript.js";
import { TurnholdClient, withoutRetracted } from "../src/client/index.js";
import { collect, functionAgent, HARNESSES, newDb, sandboxed } from "./support/agents.js";
import { flow } from "./support/children.js";
import { faulty } from "./support/faulty-fetch.js";
import { startApi } from "./support/http.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";

/** Its reply breaks off after a call, so the abandoned text lies on both sides of that. */
const stumbler = (options?) =>
  functionAgent({ id: "stumbler", ...options }, async ({ prompt, emit }) => {
    await emit({ type: "text", text: "Kept. Lost 😀" });
    await emit({ type: "toolStarted", id: "t", name: "look", args: {} });
    await emit({ type: "toolCompleted", id: "t", result: "seen", isError: false });
    await emit({ type: "text", text: "too" });
    await emit({ type: "textRetracted", length: " Lost 😀too".length });
    await emit({ type: "text", text: "Real" });
    if (prompt === "fail") throw new Error("It broke");
    return { content: "Real" };
  });

const clientOf = (api) => new TurnholdClient({ url: "http://localhost", fetch: faulty(api) });
const textsOf = (parts) => parts.flatMap(({ text }) => text ?? []);

test("a failed run's content leaves out what was retracted", async () => {
  expect(await stumbler({ db: newDb() }).run("fail")).toMatchObject({ status: "ERROR", content: "Kept.Real" });
});

test("a run that does not keep its text among its events does not keep the retraction", async () => {
  const { events } = await stumbler({ db: newDb(), storeEvents: true }).run("hi");
  expect(events.map(({ type }) => type).join()).toBe("RunStarted,ToolCallStarted,ToolCallCompleted,RunCompleted");
});

test("on the wire the retracted text is a suffix, and a client that ignores it is left with two paragraphs", async () => {
  const api = await startApi({ agents: [stumbler()] });
  const frames = await collect((await api.post("/agents/stumbler/runs", { message: "hi" })).frames);
  const said = frames.flatMap(({ event, content }) => (event === "RunContent" ? content : [])).join("");
  expect(said).toBe("Kept. Lost 😀too\n\nReal");
  expect(frames.filter(({ event }) => event === "CustomEvent")).toMatchObject([
    { name: "RunContentRetracted", text: " Lost 😀too\n\n", length: 13 },
  ]);
});

test("the console takes a step's retraction off that step's text alone", async () => {
  const workflow = flow([{ name: "both", parallel: ["a", "b"].map((id) => ({ name: id, run: stumbler({ id }) })) }]);
  const api = await startApi({ workflows: [workflow] });
  const { blocks } = advance(EMPTY, await collect(clientOf(api).workflow("flow").stream({ message: "hi" })));
  for (const step of ["a", "b"]) {
    expect(textsOf(blocks.filter(({ parent }) => parent.endsWith(`/${step}`)))).toEqual(["Kept.", "Real"]);
  }
});

test("useChat's message, less what was retracted, has the text of the history", async () => {
  const transport = clientOf(await startApi({ agents: [stumbler()] }))
    .agent("stumbler")
    .chatTransport();
  const chat = new Chat({ id: "c", transport });
  await chat.sendMessage({ text: "hi" });
  expect(textsOf(withoutRetracted(chat.lastMessage.parts))).toEqual(["Kept.", "Real"]);
  expect(textsOf((await transport.messages("c"))[1].parts)).toEqual(["Kept.", "Real"]);
});

describeLocal("in a sandbox", () => {
  test.each(HARNESSES)("%s's events add up to its answer when the model's stream breaks once", async (kind) => {
    const replies = [{ streamError: "server", text: "Lost" }, { text: "Whole" }];
    const { agent } = await sandboxed(kind, localSandbox(), { script: () => replies.shift() });
    const events = await collect(agent.stream("hi"));
    const said = events.flatMap(({ type, content }) => (type === "RunContent" ? content : [])).join("");
    expect(events.filter(({ type }) => type === "RunContentRetracted")).toMatchObject([{ text: "Lost\n\n" }]);
    expect([said, events.at(-1).content]).toEqual(["Lost\n\nWhole", "Whole"]);
  });
});
