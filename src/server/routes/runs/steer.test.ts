import { Chat } from "@ai-sdk/react";
import { expect, test } from "vitest";
import { z } from "zod";
import { collect, eventually, functionAgent, gate, startModel, untilAborted } from "../../../../test/support/agents.js";
import { flow, member } from "../../../../test/support/children.js";
import { faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { runPath, startApi } from "../../../../test/support/http.js";
import { languageModel } from "../../../../test/support/providers.js";
import { startReplica } from "../../../../test/support/stored.js";
import { TurnholdClient } from "../../../client/index.js";
import { AgentFactory } from "../../../compose/factory/factory.js";
import { TurnholdError } from "../../../core/errors.js";
import { Agent, Team } from "../../../index.js";

const clientOf = (api, faults?) => new TurnholdClient({ url: "http://localhost", fetch: faulty(api, faults) });
const said = (messages) => messages.map(({ role, content }) => (role === "user" ? content : role));

/** An agent whose tool "wait" lasts until it is released. */
async function waiting(faults?) {
  const [held, released] = [gate(), gate()];
  const execute = (_, { signal }) => {
    held.open();
    return Promise.race([released.opened, untilAborted(signal)]).then(() => "waited");
  };
  const tools = [{ name: "wait", description: "Waits.", inputSchema: z.object({}), execute }];
  const model = await startModel();
  const api = await startApi({
    agents: [new Agent({ id: "helper", model: languageModel("anthropic", model), tools })],
  });
  return { api, model, agent: clientOf(api, faults).agent("helper"), held: held.opened, release: released.open };
}

test("a message is read once though its reply is lost, and the history has it where it was read", async () => {
  const faults = [];
  const { api, model, agent, held, release } = await waiting(faults);
  const run = await agent.submit({ message: "@ wait", session_id: "s" });
  await held;
  faults.push(lose);
  const receipt = await agent.steer(run, { message: "Use\npnpm", files: [new File(["inside"], "a.txt")] });
  expect(receipt).toMatchObject({ run_id: run.run_id, session_id: "s", steered: true });
  release();
  const events = await collect((await api.post(`/agents/helper/runs/${run.run_id}/resume`)).frames);
  const steer = { steer_id: receipt.steer_id, message: "Use\npnpm", attachments: [{ name: "a.txt" }], after_calls: 1 };
  expect(events.filter(({ name }) => name === "RunSteered")).toMatchObject([{ steer }]);
  expect(model.requests.at(-1).raw.split("Use\\npnpm")).toHaveLength(2);
  const [listed] = (await api.get("/sessions/s/runs")).body;
  expect([listed.steers, said(listed.messages)]).toMatchObject([
    [steer],
    ["@ wait", "assistant", "tool", "Use\npnpm", "assistant"],
  ]);
  const spoken = listed.messages.filter(({ role, tool_calls }) => role !== "tool" && !tool_calls);
  expect((await api.get("/sessions/s")).body.chat_history).toEqual(spoken);
  expect((await api.get(`/sessions/s/runs/${run.run_id}/attachments/a.txt`)).body).toBe("inside");
});

test("in a chat it is a part of the answer, live, in the history and past the events' retention", async () => {
  const { api, agent, held, release } = await waiting();
  const transport = agent.chatTransport();
  const chat = new Chat({ id: "c", transport });
  await expect(transport.steer(chat.messages, { message: "Early" })).rejects.toThrow("no run to steer");
  const sent = chat.sendMessage({ text: "@ wait" });
  await Promise.all([held, eventually(() => expect(chat.status).toBe("streaming"))]);
  const { steer_id } = await transport.steer(chat.messages, { message: "Use pnpm" });
  release();
  await sent;
  const [, stored] = await transport.messages("c");
  await api.db.sql("DELETE FROM events");
  for (const { parts } of [chat.lastMessage, stored, (await transport.messages("c"))[1]])
    expect(parts.filter(({ type }) => !["step-start", "data-usage"].includes(type))).toMatchObject([
      { output: "waited" },
      { type: "data-steer", data: { steer_id, message: "Use pnpm" } },
      { text: expect.stringContaining("You said: Use pnpm") },
    ]);
});

test("a chat that is stopped before a message is read names the run that it became", async () => {
  const { api, agent, held } = await waiting();
  const transport = agent.chatTransport();
  const chat = new Chat({ id: "c", transport });
  const sent = chat.sendMessage({ text: "@ wait" });
  await Promise.all([held, eventually(() => expect(chat.status).toBe("streaming"))]);
  const { steer_id } = await transport.steer(chat.messages, { message: "Use pnpm" });
  await Promise.all([sent, transport.stop("c")]);
  expect(chat.lastMessage.metadata).toMatchObject({ status: "CANCELLED", followed_by: steer_id });
  await agent.wait({ run_id: steer_id, session_id: "c" });
  const asked = (await transport.messages("c")).filter(({ role }) => role === "user");
  expect(asked.map(({ parts }) => parts[0].text)).toEqual(["@ wait", "Use pnpm"]);
  const runs = (await api.get("/sessions/c/runs")).body;
  expect(runs.map(({ followed_by, messages }) => [followed_by, said(messages).includes("Use pnpm")])).toEqual([
    [steer_id, false],
    [undefined, true],
  ]);
});

test("a team's leader reads it, and a workflow gets it as its next run", async () => {
  const [coder, step] = [member("coder"), member("step")];
  const team = new Team({ id: "dev", model: languageModel("anthropic", await startModel()), members: [coder] });
  const client = clientOf(await startApi({ teams: [team], workflows: [flow([{ name: "only", run: step }])] }));
  const steered = async (runs, message, worker) => {
    const run = await runs.submit({ message });
    await worker.held;
    const receipt = await runs.steer(run, { message: "Use pnpm" });
    worker.release();
    return [receipt.steered, receipt.run_id === run.run_id, (await runs.wait(receipt)).content];
  };
  const delegation = '@ delegate_task_to_member {"member_id": "coder", "task": "hold"}';
  expect(await steered(client.team("dev"), delegation, coder)).toEqual([
    true,
    true,
    expect.stringContaining("Use pnpm"),
  ]);
  expect(await steered(client.workflow("flow"), "hold", step)).toEqual([false, false, "step(Use pnpm)"]);
});

test("what is wrong with a request is refused, and nothing is stored", async () => {
  const api = await startApi({ agent: { maxMessageBytes: 10, attachments: { maxBytes: 4 } } });
  const run = (await api.run("hi")).body;
  const statusOf = async (fields, to = run, headers?) =>
    (await api.post(runPath(to, "/steer"), { message: "more", ...fields }, headers)).status;
  const key = { "idempotency-key": "k" };
  expect([
    await statusOf({}, { run_id: "none" }),
    await statusOf({ session_id: "other" }),
    await statusOf({ message: " " }),
    await statusOf({ message: "far too long" }),
    await statusOf({ model: "large" }),
    await statusOf({ input_files: '[{"content": "over four", "filename": "a.txt"}]' }),
    await statusOf({ session_id: run.session_id }, run, key),
    await statusOf({}, run, key),
    await statusOf({ message: "other" }, run, key),
  ]).toEqual([404, 404, 422, 413, 400, 400, 200, 200, 409]);
  expect(await api.db.sql("SELECT FROM runs")).toHaveLength(2);
});

test("only a run's own user steers it, and a factory builds a late message's run from their claims now", async () => {
  const factory = ({ trusted: { claims } }) => {
    if (claims.plan === "suspended") throw new TurnholdError("permission_denied", "Suspended.");
    return functionAgent({}, async () => ({ content: claims.plan }));
  };
  const { as, finished } = await startReplica({ agents: [new AgentFactory({ id: "built", factory })] });
  const run = (await (await as("ada", { plan: "free" })).run("/agents/built", "hi")).body;
  const steer = async (sub, claims) =>
    (await as(sub, claims)).send("POST", `/agents/built/runs/${run.run_id}/steer`, { message: "more" });
  expect((await steer("bob", { plan: "gold" })).status).toBe(404);
  expect((await steer("root", { plan: "gold", scopes: ["agent_os:admin"] })).status).toBe(403);
  expect((await steer("ada", { plan: "suspended" })).status).toBe(403);
  expect(await finished((await steer("ada", { plan: "gold" })).body)).toMatchObject({ userId: "ada", content: "gold" });
});

test("a stored agent's waiting run takes it, in the version that it has", async () => {
  const model = await startModel();
  const registry = { models: { fast: languageModel("anthropic", model) } };
  const { as, service, finished } = await startReplica({ registry, works: false });
  const ada = await as("ada");
  await ada.store("agent", "helper", { model: "fast", instructions: "First" });
  const run = (await ada.queue("/agents/helper", "hi")).body;
  await ada.publish("helper", { model: "fast", instructions: "Second" });
  const { body } = await ada.send("POST", `/agents/helper/runs/${run.run_id}/steer`, { message: "more" });
  await service.start();
  expect([body.steered, await finished(run)]).toMatchObject([
    true,
    { steers: [{ message: "more", afterCalls: 0 }], metadata: { agno_component_version: 1 } },
  ]);
});
