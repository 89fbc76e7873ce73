import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai";
import { expect, onTestFinished, test, vi } from "vitest";
import { eventually, functionAgent, gate, harnessAgent, startModel } from "../../../../test/support/agents.js";
import { cutAfter, faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { JWT, signedIn, startApi } from "../../../../test/support/http.js";
import { TurnholdClient } from "../../../client/index.js";

const url = "http://localhost";
const ours = (api, faults?, agent = "fn", headers?) =>
  new TurnholdClient({ url, fetch: faulty(api, faults), headers }).agent(agent).chatTransport();
const theirs = (api, faults?, agent = "fn") =>
  new DefaultChatTransport({ api: `${url}/agents/${agent}/chat`, fetch: faulty(api, faults) });
const chatOn = (transport, options?) => new Chat({ id: "c", transport, ...options });

const gist = ({ parts }) =>
  parts
    .filter(({ type }) => type !== "step-start" && type !== "data-usage")
    .map((part) => part.text ?? [part.state, part.output].join(" ").trim());
const statuses = async (api) => (await api.get("/sessions/c/runs")).body.map(({ status }) => status);
const untilHeld = (chat) => eventually(() => expect(gist(chat.lastMessage)).toEqual(["held"]));

test("the SDK's own transport gets text and tool parts, sends files, and the history has the same messages", async () => {
  const reader = functionAgent({ id: "reader" }, async ({ prompt, attachments, emit }) => {
    await emit({ type: "text", text: "Reading" });
    for (const { name, content } of attachments) {
      await emit({ type: "toolStarted", id: name, name: "read", args: { name } });
      await emit({ type: "toolCompleted", id: name, result: `${Buffer.from(content)}`, isError: false });
    }
    return { content: prompt };
  });
  const api = await startApi({ agents: [reader] });
  const chat = chatOn(theirs(api, [], "reader"));
  const file = { type: "file", mediaType: "text/plain", filename: "a.txt" };
  await chat.sendMessage({ text: "one", files: [{ ...file, url: `data:text/plain;base64,${btoa("inside")}` }] });
  expect(chat.error).toBeUndefined();
  expect(gist(chat.lastMessage)).toEqual(["Reading", "output-available inside", "one"]);
  expect(chat.lastMessage.parts[2]).toMatchObject({ type: "dynamic-tool", toolName: "read", input: { name: "a.txt" } });
  expect(chat.lastMessage.metadata).toMatchObject({ status: "COMPLETED", run_id: chat.lastMessage.id });

  const history = await validateUIMessages({ messages: await ours(api, [], "reader").messages("c") });
  expect(history.map(({ id }) => id)).toEqual(chat.messages.map(({ id }) => id));
  expect(gist(history[1])).toEqual(gist(chat.lastMessage));
  await chat.sendMessage({ text: "two", files: [{ ...file, url: `${url}/secret` }] });
  expect(chat.error.message).toContain("base64 data URL");
  expect(await statuses(api)).toEqual(["COMPLETED"]);
});

test("a chat whose session has been deleted does not go on in an empty one, unless it asks to", async () => {
  const api = await startApi();
  const greeting = { id: "greeting", role: "assistant", parts: [{ type: "text", text: "Hello" }] };
  const chat = chatOn(ours(api), { messages: [greeting] });
  await chat.sendMessage({ text: "one" });
  expect(await statuses(api)).toEqual(["COMPLETED"]);
  await api.call("DELETE", "/sessions/c");
  await chat.sendMessage({ text: "two" });
  expect([chat.error?.code, await api.db.sql("SELECT FROM sessions")]).toEqual(["session_not_found", []]);
  await chat.sendMessage({ text: "three" }, { body: { require_session: false } });
  expect(await statuses(api)).toEqual(["COMPLETED"]);
});

test("a turn's warnings are on its message, live and in the history", async () => {
  const warnings = ["Killed when the turn ended: make"];
  const builder = functionAgent({ id: "builder" }, async ({ emit }) => {
    await emit({ type: "warning", message: warnings[0] });
    return { content: "Done" };
  });
  const transport = ours(await startApi({ agents: [builder] }), [], "builder");
  const chat = chatOn(transport);
  await chat.sendMessage({ text: "build" });
  const [, stored] = await transport.messages("c");
  expect([chat.lastMessage.metadata, stored.metadata]).toMatchObject([{ warnings }, { warnings }]);
});

test("lost and cut connections make one run and repeat no text, wherever the cut falls", async () => {
  const api = await startApi();
  const faults = [lose, ...[1.5, 1.9, 1.5, 1.6, 1.4].map(cutAfter)];
  const chat = chatOn(ours(api, faults));
  await chat.sendMessage({ text: "tool" });
  expect([chat.error, faults]).toEqual([undefined, []]);
  expect(chat.messages.map(gist)).toEqual([["tool"], ["output-available tool", "tool"]]);
  expect(await statuses(api)).toEqual(["COMPLETED"]);
});

test("a reload resumes the answer without cancelling it, even one that ends before the resume", async () => {
  const api = await startApi();
  const left = chatOn(theirs(api));
  void left.sendMessage({ text: "hold" });
  await untilHeld(left);
  await left.stop();

  const [early, late] = [ours(api), ours(api)];
  const chats = [
    chatOn(early, { messages: await early.messages("c") }),
    chatOn(theirs(api), { messages: left.messages }),
    chatOn(late, { messages: await late.messages("c") }),
  ];
  // Twice, as under React's strict mode: the second aborts the first.
  const resumed = [chats[0], chats[0], chats[1]].map((chat) => chat.resumeStream());
  await untilHeld(chats[0]);
  await eventually(() => expect(chats[1].status).toBe("streaming"));
  api.release();
  await Promise.all(resumed);
  await chats[2].resumeStream();
  for (const chat of chats) expect(chat.messages.map(gist)).toEqual([["hold"], ["heldhold"]]);
  expect((await api.get("/agents/fn/chat/c/stream")).status).toBe(204);
});

test("stop cancels a run on the host, even before the server has it, and only a turn that took no effect is regenerated", async () => {
  const api = await startApi();
  const [arrived, slow] = [gate(), gate()];
  const delayed = async (send) => {
    arrived.open();
    await slow.opened;
    return send();
  };
  const faults = [delayed];
  const chat = chatOn(ours(api, faults));
  void chat.sendMessage({ text: "hold" });
  await arrived.opened;
  // With a transport of its own, as in a component that makes one each time that it renders.
  const stopped = ours(api).stop("c");
  await chat.stop();
  slow.open();
  await stopped;
  await eventually(async () => expect(await statuses(api)).toEqual(["CANCELLED"]));

  const again = chat.regenerate();
  await untilHeld(chat);
  await Promise.all([again, ours(api).stop("c")]);
  expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "CANCELLED"]);
  expect(await statuses(api)).toEqual(["CANCELLED", "CANCELLED"]);

  await chat.sendMessage({ text: "fail" });
  expect(chat.error.message).toContain("It broke");
  // The edit has completed by the time that it is sent again.
  faults.push(async (send) => lose(async () => new Response(await (await send()).text())));
  await chat.sendMessage({ text: "mended", messageId: chat.messages.at(-2).id });
  expect(chat.messages.map(gist)).toEqual([["hold"], ["held"], ["mended"], ["mended"]]);
  expect((await ours(api).messages("c")).map(gist)).toEqual(chat.messages.map(gist));
  const newest = await ours(api).messages("c", { limit: 1 });
  const older = await ours(api).messages("c", { before: newest[0].metadata.run_id });
  expect([older.length, [...older, ...newest].map(gist)]).toEqual([2, chat.messages.map(gist)]);
  await chat.regenerate();
  expect(chat.error).toMatchObject({ status: 409, message: expect.stringContaining("rewind") });
});

test("a message whose chat is left at once is still delivered, and the history waits for it", async () => {
  const api = await startApi();
  const [arrived, slow] = [gate(), gate()];
  const lostLate = async () => {
    arrived.open();
    await slow.opened;
    throw new TypeError("fetch failed");
  };
  const transport = ours(api, [lostLate]);
  const left = chatOn(transport);
  void left.sendMessage({ text: "hold" });
  await arrived.opened;
  await left.stop();
  const history = transport.messages("c");
  slow.open();
  const chat = chatOn(transport, { messages: await history });
  api.release();
  await chat.resumeStream();
  expect(chat.messages.map(gist)).toEqual([["hold"], ["heldhold"]]);
});

test("an answer that ended while its chat was left is completed, in an app that kept the messages itself", async () => {
  const api = await startApi();
  const transport = ours(api);
  const left = chatOn(transport);
  void left.sendMessage({ text: "hold" });
  await untilHeld(left);
  await left.stop();
  api.release();
  await eventually(async () => expect(await statuses(api)).toEqual(["COMPLETED"]));
  const chat = chatOn(transport, { messages: left.messages });
  await chat.resumeStream();
  expect(chat.messages.map(gist)).toEqual([["hold"], ["heldhold"]]);
});

test("a message that was asked again is on one page only", async () => {
  const api = await startApi();
  for (const id of ["a", "b", "a"]) await api.run("fail", { session_id: "c", metadata: `{"chat_message_id":"${id}"}` });
  const newest = await ours(api).messages("c", { limit: 2 });
  expect(newest.filter(({ role }) => role === "user").map(({ id }) => id)).toEqual(["b", "a"]);
  expect(await ours(api).messages("c", { before: newest[0].metadata.run_id })).toEqual([]);
});

test("a long chat is not read for a resume or a stop, and its history is read a page at a time", async () => {
  const api = await startApi();
  await api.run("first", { session_id: "c" });
  const repeat = (from, to, request) =>
    api.db.sql(
      `INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, keeps_events, finished_at, expired)
       SELECT gen_random_uuid(), 'c', lane_id, n, status, $3, result, false, now(), true
       FROM runs, generate_series($1::int, $2::int) n WHERE seq = 1`,
      [from, to, JSON.stringify(request)],
    );
  await repeat(2, 120, { input: "\0" });
  const queries = vi.spyOn(await api.db.open(), "query");
  onTestFinished(() => queries.mockRestore());
  expect((await api.get("/agents/fn/chat/c/stream")).status).toBe(204);
  await ours(api).stop("c");
  await ours(api).messages("c", { limit: 2 });
  const rows = queries.mock.settledResults.flatMap(({ value }) => value ?? []);
  expect([...new Set(rows.filter(({ request }) => request).map(({ sessionSeq }) => sessionSeq))]).toEqual([120, 119]);
  expect(await ours(api).messages("c", { limit: 1000 })).toHaveLength(240);
  await repeat(121, 123, { input: "x".repeat(9 << 20) });
  expect((await ours(api).messages("c")).length).toBe(4);
});

test("approvals are asked and answered as tool parts, across a reload and a lost reply", async () => {
  const coder = harnessAgent("claude", { model: await startModel(), requireApproval: ["Bash"] });
  const api = await startApi({ agents: [coder] });
  await chatOn(theirs(api, [], "coder")).sendMessage({ text: "$ echo one\n$ echo two" });
  const other = chatOn(ours(api, [], "coder"));
  await other.sendMessage({ text: "never mind" });
  expect(other.error).toMatchObject({ code: "run_busy" });

  const faults = [];
  const transport = ours(api, faults, "coder");
  const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
  const chat = chatOn(transport, { messages: await transport.messages("c"), sendAutomaticallyWhen });
  async function answer(before, response) {
    await eventually(() =>
      expect([chat.status, ...gist(chat.lastMessage)]).toEqual(["ready", ...before, "approval-requested"]),
    );
    faults.push(lose);
    await chat.addToolApprovalResponse({
      id: chat.lastMessage.parts.findLast((part) => part.approval).approval.id,
      ...response,
    });
  }
  await answer([], { approved: true });
  await answer(["output-available one"], { approved: false, reason: "not today" });
  await eventually(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "COMPLETED"]));
  const parts = ["output-available one", "output-denied", expect.stringContaining("not today")];
  expect(chat.messages.map(gist)).toEqual([["$ echo one\n$ echo two"], parts]);
  expect(gist((await validateUIMessages({ messages: await transport.messages("c") }))[1])).toEqual(parts);

  await chat.sendMessage({ text: "$ echo three" });
  await transport.stop("c");
  expect(await statuses(api)).toEqual(["COMPLETED", "CANCELLED"]);
});

test("another user can neither read, follow, stop nor add to a chat", async () => {
  const api = await startApi({ jwt: JWT });
  const scopes = ["agents:read", "agents:run"];
  const chat = chatOn(ours(api, [], "fn", await signedIn({ sub: "ada", scopes })));
  const sent = chat.sendMessage({ text: "hold" });
  await untilHeld(chat);
  const bob = await signedIn({ sub: "bob", scopes });
  const answer = { type: "dynamic-tool", state: "approval-responded", toolCallId: "t", approval: { approved: true } };
  const post = (message) =>
    api.call("POST", "/agents/fn/chat", { json: { id: "c", messages: [message] }, headers: bob });
  for (const request of [
    ...["messages", "stream", `stream?run_id=${chat.lastMessage.id}`].map((end) =>
      api.get(`/agents/fn/chat/c/${end}`, bob),
    ),
    api.post("/agents/fn/chat/c/stop", undefined, bob),
    post(chat.messages[0]),
    post({ ...chat.lastMessage, parts: [answer] }),
  ])
    expect((await request).status).toBe(404);
  api.release();
  await sent;
  expect(chat.lastMessage.metadata.status).toBe("COMPLETED");
});
