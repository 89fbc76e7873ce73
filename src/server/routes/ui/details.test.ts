import * as react6 from "@ai-sdk/react";
import * as ai6 from "ai";
import * as ai7 from "ai-7";
import * as react7 from "ai-7-react";
import { describe, expect, test } from "vitest";
import {
  collect,
  eventually,
  functionAgent,
  HARNESSES,
  harnessAgent,
  startModel,
  untilAborted,
} from "../../../../test/support/agents.js";
import { faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_ONLY, onceOn } from "../../../../test/support/tiers.js";
import { askingAgent, detailedAgent, TODOS } from "../../../../test/support/working-agents.js";
import { isAnswered, TurnholdClient, withoutRetracted } from "../../../client/index.js";
import { pauseLive } from "../../../queue/live-pause.js";

const url = "http://localhost";
const shown = (parts) => withoutRetracted(parts).filter(({ type }) => !["step-start", "data-resume"].includes(type));

describe.each([
  [6, { ...ai6, ...react6 }],
  [7, { ...ai7, ...react7 }],
])("on ai %i", onceOn("6"), (_, sdk) => {
  async function chatWith(agent, options = { sendAutomaticallyWhen: isAnswered }) {
    const api = await startApi({ agents: [agent] });
    const faults = [];
    const transport = new TurnholdClient({ url, fetch: faulty(api, faults) }).agent(agent.id).chatTransport();
    // The SDK's own transport holds each chunk against its schema.
    const strict = new sdk.DefaultChatTransport({ api: `${url}/agents/${agent.id}/chat`, fetch: faulty(api) });
    const history = async () => sdk.validateUIMessages({ messages: await transport.messages("c") });
    const chat = new sdk.Chat({ id: "c", transport: strict, ...options });
    const reloaded = async () => new sdk.Chat({ id: "c", transport, messages: await history(), ...options });
    const restsAs = (status, of = chat) =>
      eventually(() =>
        expect([of.error, of.status, of.lastMessage.metadata.status]).toEqual([undefined, "ready", status]),
      );
    /** The answer's parts, which the stream, its replay and the history agree on. */
    async function parts(of = chat) {
      const response = await faulty(api)(`${url}/agents/${agent.id}/chat/c/stream?run_id=${of.lastMessage.id}`, {});
      const replayer = new sdk.DefaultChatTransport({ fetch: async () => response });
      const stream = await replayer.reconnectToStream({ chatId: "c" });
      const replayed = (await collect(sdk.readUIMessageStream({ stream }))).at(-1);
      const withoutAnswer = (message) => shown(message.parts).map(({ approval: _, id: __, ...part }) => part);
      expect(withoutAnswer(replayed)).toEqual(withoutAnswer(of.lastMessage));
      expect(withoutAnswer((await history())[1])).toEqual(withoutAnswer(of.lastMessage));
      return shown(of.lastMessage.parts);
    }
    return { api, chat, faults, reloaded, restsAs, parts };
  }

  test("reasoning, to-dos, usage, compaction and a subagent's work are parts, the same in the history", async () => {
    const { chat, parts } = await chatWith(detailedAgent());
    await chat.sendMessage({ text: "go" });
    const parent = { parent_call_id: "task" };
    expect(await parts()).toMatchObject([
      { type: "reasoning", text: "Let me think", state: "done" },
      { type: "data-todos", data: { todos: TODOS } },
      { toolName: "Task", output: "Reported" },
      { type: "data-usage", data: { input_tokens: 6, output_tokens: 2 } },
      { type: "reasoning", text: "Hm", providerMetadata: { turnhold: parent } },
      { toolName: "Bash", output: "one two three", toolMetadata: parent },
      { type: "reasoning", text: "Built", providerMetadata: { turnhold: { ...parent, said: true } } },
      { type: "data-compaction", data: { status: "completed" } },
      { type: "text", text: "Done" },
    ]);
  });

  test("a running command's output is preliminary, and only its end", async () => {
    const agent = functionAgent({ id: "runner" }, async ({ emit, signal }) => {
      await emit({ type: "toolStarted", id: "make", name: "Bash", args: {} });
      for (const output of ["x".repeat(5000), "one ", "two"]) await emit({ type: "toolOutput", id: "make", output });
      return untilAborted(signal);
    });
    const { api, chat } = await chatWith(agent);
    const sent = chat.sendMessage({ text: "go" });
    const output = `${"x".repeat(3993)}one two`;
    await eventually(() => expect(shown(chat.lastMessage.parts)).toMatchObject([{ preliminary: true, output }]));
    await Promise.all([sent, api.post("/agents/runner/chat/c/stop")]);
    expect(shown(chat.lastMessage.parts)).toMatchObject([{ state: "output-error" }]);
  });

  test("a refused push is a part, and progress goes only to onData", async () => {
    const refused = { url: "https://example.com/app", ref: "refs/heads/main", reason: "Not this one." };
    const progress = { stage: "fetch", message: "Receiving objects", fraction: 0.5 };
    const agent = functionAgent({ id: "told" }, async ({ attempt }) => {
      await attempt.report.announce({ type: "WorkspaceProgress", ...progress });
      await attempt.report.announce({ type: "PushRefused", ...refused });
      return { content: "Done" };
    });
    const heard = [];
    const { chat, parts } = await chatWith(agent, { onData: ({ data }) => heard.push(data) });
    await chat.sendMessage({ text: "go" });
    expect(await parts()).toMatchObject([{ type: "data-push-refused", data: refused }, { text: "Done" }]);
    expect(heard).toEqual([progress, refused]);
  });

  test("what a resumed turn did after its savepoint is gone, and its to-do list is as it stood", async () => {
    const think = (content) => ({ type: "ReasoningContentDelta", content });
    const list = (text, parentCallId?) => ({
      type: "TodosUpdated",
      todos: [{ text, status: "pending" }],
      parentCallId,
    });
    const steered = { type: "RunSteered", steer: { steerId: "s", message: "Use pnpm" } };
    const kept = [think("Kept"), list("first")];
    const lost = [steered, think("Lost"), list("second"), list("theirs", "task"), { type: "CompactionStarted" }];
    const resumed = { type: "RunResumed", attempt: 2, voidFrom: 1 + kept.length, voidToolCalls: [] };
    const agent = functionAgent({ id: "told" }, async ({ attempt }) => {
      for (const event of [...kept, ...lost, resumed, steered, think("Again")]) await attempt.report.announce(event);
      return { content: "Done" };
    });
    const { chat, parts } = await chatWith(agent);
    await chat.sendMessage({ text: "go" });
    expect((await parts()).map(({ text, data }) => text ?? data.message ?? data.todos[0].text)).toEqual([
      ...["Kept", "first", "Use pnpm", "Again", "Done"],
    ]);
  });

  test("questions are answered with addToolOutput, across a reload and a lost reply", async () => {
    const sendAutomaticallyWhen = sdk.lastAssistantMessageIsCompleteWithToolCalls;
    const { chat: first, faults, reloaded, restsAs, parts } = await chatWith(askingAgent(), { sendAutomaticallyWhen });
    await first.sendMessage({ text: "go" });
    const questions = [{ id: "db", free_text: true }, { id: "os" }];
    expect(await parts()).toMatchObject([{ toolName: "questions", state: "input-available", input: { questions } }]);
    const chat = await reloaded();
    const answer = (answers) => chat.addToolOutput({ tool: "questions", toolCallId: "ask", output: { answers } });
    await answer({ db: "SQLite", os: " " });
    await eventually(() => expect(chat.error.message).toContain("has no answer"));
    faults.push(lose);
    await answer({ db: "SQLite", os: ["Linux"] });
    await restsAs("COMPLETED", chat);
    expect(await parts(chat)).toMatchObject([
      { output: "Which one? SQLite\nWhere? Linux", toolMetadata: { answers: { db: ["SQLite"], os: ["Linux"] } } },
      { text: "SQLite on Linux" },
    ]);
  });

  test("questions are declined with an error, and sent only once the approval beside them has its answer", async () => {
    const { chat, restsAs, parts } = await chatWith(askingAgent());
    await chat.sendMessage({ text: "both" });
    await chat.addToolOutput({ tool: "questions", toolCallId: "ask", state: "output-error", errorText: "You choose" });
    expect(isAnswered(chat)).toBe(false);
    await chat.addToolApprovalResponse({ id: "call", approved: false });
    await restsAs("COMPLETED");
    expect(await parts()).toMatchObject([
      { state: "output-error", errorText: "You choose" },
      { state: "output-denied" },
      { text: "Declined: You choose" },
    ]);
  });

  test("a plan is an approval, which a denial's reason revises", async () => {
    const planner = functionAgent({ id: "planner" }, async ({ emit, attempt }) => {
      for (let [round, plan] = [1, "Plan"]; ; round++) {
        await emit({ type: "text", text: plan });
        const [{ approved, note }] = await pauseLive(attempt, [
          { id: `plan-${round}`, name: "plan", args: { plan }, plan },
        ]);
        if (approved) return { content: "Done" };
        plan = `Plan, ${note}`;
      }
    });
    const { chat, restsAs, parts } = await chatWith(planner);
    await chat.sendMessage({ text: "go" });
    await chat.addToolApprovalResponse({ id: "plan-1", approved: false, reason: "shorter" });
    await eventually(() =>
      expect([chat.status, chat.lastMessage.parts.at(-1).approval]).toEqual(["ready", { id: "plan-2" }]),
    );
    await chat.addToolApprovalResponse({ id: "plan-2", approved: true });
    await restsAs("COMPLETED");
    expect((await parts()).map(({ text, state }) => text ?? state)).toEqual([
      ...["Plan", "output-denied", "Plan, shorter", "output-available", "Done"],
    ]);
  });
});

describeLocal("in a sandbox", () => {
  test.for(HARNESSES)("%s plans as the body asks, and then has its question answered", ALL_ONLY, async (kind) => {
    const options = { sandbox: localSandbox(), questions: true, choices: { mode: ["plan"] } };
    const api = await startApi({ agents: [harnessAgent(kind, { model: await startModel(), ...options })] });
    const transport = new TurnholdClient({ url, fetch: faulty(api) }).agent("coder").chatTransport();
    const chat = new react6.Chat({ id: "c", transport, sendAutomaticallyWhen: isAnswered });
    const partFor = (name) =>
      eventually(() => {
        const part = chat.lastMessage.parts.find(({ toolName }) => toolName === name);
        expect([chat.error, chat.status, part?.type]).toEqual([undefined, "ready", "dynamic-tool"]);
        return part;
      });
    await chat.sendMessage({ text: "? Which one | a | b" }, { body: { mode: "plan" } });
    await chat.addToolApprovalResponse({ id: (await partFor("plan")).approval.id, approved: true });
    const { toolCallId, input } = await partFor("questions");
    const output = { answers: { [input.questions[0].id]: ["b"] } };
    await chat.addToolOutput({ tool: "questions", toolCallId, output });
    await eventually(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "COMPLETED"]));
    for (const { parts } of [chat.lastMessage, (await transport.messages("c"))[1]])
      expect(shown(parts).filter(({ type }) => type !== "data-usage")).toMatchObject([
        { text: expect.stringContaining("The plan") },
        { toolName: "plan", output: "Approved." },
        { toolName: "questions", toolMetadata: output },
        { text: expect.stringContaining("Made 1 call") },
      ]);
  });
});
