import { Chat } from "@ai-sdk/react";
import { expect, test } from "vitest";
import { collect, eventually, harnessAgent, startModel } from "../../../../test/support/agents.js";
import { flow } from "../../../../test/support/children.js";
import { faulty } from "../../../../test/support/faulty-fetch.js";
import { runPath, startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { TurnholdClient } from "../../../client/index.js";

const LONG = "$ echo one > a.txt\n$ sleep 600";

const clientOf = (api) => new TurnholdClient({ url: "http://localhost", fetch: faulty(api) });
const isSleeping = ({ event, tool }) => event === "ToolCallStarted" && tool.tool_args.command.includes("sleep");
const filesOf = async (client, session_id) => (await client.files.list({ session_id })).entries.map(({ path }) => path);

const coderOn = async (script?) => harnessAgent("claude", { model: await startModel(script), sandbox: localSandbox() });

test("an interrupt cancels a run that has nothing to commit", async () => {
  const api = await startApi();
  const run = (await api.queue("hold")).body;
  await api.held;
  expect(await api.post(runPath(run, "/interrupt"))).toMatchObject({ status: 200, body: {} });
  expect((await clientOf(api).agent("fn").wait(run)).status).toBe("CANCELLED");
});

test("an interrupt is refused for an unknown run, and for one of another session", async () => {
  const api = await startApi();
  const run = (await api.run("hi")).body;
  for (const path of [runPath({ run_id: "none" }, "/interrupt"), runPath(run, "/interrupt?session_id=other")])
    expect(await api.post(path)).toMatchObject({ status: 404, body: { error_type: "run_not_found" } });
});

describeLocal("in a sandbox", () => {
  test("an interrupted turn is completed with its stop_reason, and keeps its files", async () => {
    const api = await startApi({ agents: [await coderOn()] });
    const client = clientOf(api);
    const coder = client.agent("coder");
    const { frames } = await api.post("/agents/coder/runs", { message: LONG, session_id: "s" });
    const last = (await collect(frames, (event) => isSleeping(event) && coder.interrupt(event))).at(-1);
    const kept = { stop_reason: "interrupted", changed_files: [{ path: "a.txt" }] };
    expect(last).toMatchObject({ event: "RunCompleted", ...kept });
    expect(await coder.get(last)).toMatchObject({ status: "COMPLETED", ...kept });
    expect(await client.sessions.runs("s")).toMatchObject([kept]);
    expect(await filesOf(client, "s")).toEqual(["a.txt"]);
  });

  test("an attempt's end tells of its interrupt and of its model's retries", ALL_ONLY, async () => {
    const replies = [{ error: "overloaded" }, { shell: "sleep 600" }];
    const api = await startApi({ agents: [await coderOn(() => replies.shift())] });
    const ended = new Promise((resolve) => api.service.queue().then((queue) => queue.observe(resolve)));
    const coder = clientOf(api).agent("coder");
    await collect(coder.stream({ message: "go" }), (event) => isSleeping(event) && coder.interrupt(event));
    expect(await ended).toMatchObject({ outcome: "completed", stopReason: "interrupted", modelRetries: 1 });
  });

  test("an interrupted workflow is cancelled, and its step keeps its files", ALL_ONLY, async () => {
    const client = clientOf(await startApi({ workflows: [flow([{ name: "only", run: await coderOn() }])] }));
    const workflow = client.workflow("flow");
    const accepted = await workflow.submit({ message: LONG });
    await collect(workflow.resume(accepted), (event) => isSleeping(event) && workflow.interrupt(accepted));
    const run = await workflow.get(accepted);
    expect(run).toMatchObject({ status: "CANCELLED", step_executor_runs: [{ stop_reason: "interrupted" }] });
    expect(await filesOf(client, run.step_executor_runs[0].session_id)).toEqual(["a.txt"]);
  });

  async function stopChat(options?) {
    const replies = [{ parts: [{ text: "Writing" }, { shell: "echo one > a.txt" }] }, { shell: "sleep 600" }];
    const client = clientOf(await startApi({ agents: [await coderOn(() => replies.shift())] }));
    const transport = client.agent("coder").chatTransport();
    const chat = new Chat({ id: "c", transport });
    const sent = chat.sendMessage({ text: "go" });
    await eventually(() => expect(chat.lastMessage.parts.at(-1).input?.command).toContain("sleep"));
    await Promise.all([sent, transport.stop("c", options)]);
    return { messages: [chat.lastMessage, (await transport.messages("c"))[1]], files: await filesOf(client, "c") };
  }

  test("a chat's stop keeps the turn's work, and says so on its message, live and in the history", async () => {
    const { messages, files } = await stopChat();
    for (const { metadata, parts } of messages) {
      expect(metadata).toMatchObject({ status: "COMPLETED", stop_reason: "interrupted" });
      const shown = parts
        .filter(({ type }) => type !== "step-start" && type !== "data-usage")
        .map(({ text, state }) => text ?? state);
      expect(shown).toEqual(["Writing", "output-available", "output-error"]);
    }
    expect(files).toEqual(["a.txt"]);
  });

  test("a chat's stop with discard rolls the turn back", ALL_ONLY, async () => {
    const { messages, files } = await stopChat({ discard: true });
    expect([messages.map(({ metadata }) => metadata.status), files]).toEqual([["CANCELLED", "CANCELLED"], []]);
  });
});
