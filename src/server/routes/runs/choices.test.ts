import { Chat } from "@ai-sdk/react";
import { expect, test } from "vitest";
import { harnessAgent, startModel } from "../../../../test/support/agents.js";
import { faulty } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { connect, listening } from "../../../../test/support/socket.js";
import { TurnholdClient } from "../../../client/index.js";
import { AgentFactory } from "../../../compose/factory/factory.js";

const OFFER = { model: ["small", "large"], effort: ["low"], mode: ["plan"], instructions: true };

/** A run holds its one worker, so that no later one starts a harness. */
async function offering() {
  const model = await startModel();
  const coder = (options) => harnessAgent("claude", { model, ...options });
  const built = new AgentFactory({ id: "built", factory: () => coder({ id: "built", choices: { model: ["tiny"] } }) });
  const agents = [coder({ choices: OFFER }), coder({ id: "fixed" }), built];
  const api = await startApi({ agents, queue: { maxConcurrency: 1 } });
  await api.queue("hold");
  await api.held;
  return { api, client: new TurnholdClient({ url: "http://localhost", fetch: faulty(api) }) };
}

test("discovery shows what may be chosen and what can be steered, and a factory's limits do", async () => {
  const { client } = await offering();
  const listed = (await client.agents()).map(({ id, choices, steerable }) => [id, { choices, steerable }]);
  expect(Object.fromEntries(listed)).toEqual({
    fn: { steerable: false },
    coder: { choices: OFFER, steerable: true },
    fixed: { steerable: true },
    built: {},
  });
  expect(await client.agent("built").limits()).toMatchObject({ choices: { model: ["tiny"] }, steerable: true });
});

test("a run has the choices that are offered, and any other is refused on the form and in a chat", async () => {
  const { api, client } = await offering();
  const choices = { model: "large", effort: "low", mode: "plan", instructions: "Be brief" };
  const coder = client.agent("coder");
  expect((await coder.get(await coder.submit({ message: "go", ...choices }))).choices).toEqual(choices);
  for (const [id, fields] of [
    ["coder", { model: "huge" }],
    ["coder", { effort: "high" }],
    ["coder", { max_tokens: 5 }],
    ["built", { model: "large" }],
    ...Object.entries(choices).map(([name, value]) => ["fixed", { [name]: value }]),
  ]) {
    const { status, body } = await api.post(`/agents/${id}/runs`, { message: "go", ...fields });
    expect([status, body.error_type]).toEqual([400, "invalid_request"]);
    const refused = new Chat({ transport: client.agent(id).chatTransport() });
    await refused.sendMessage({ text: "go" }, { body: fields });
    expect(refused.error.message).toBe(body.detail);
  }
  expect(await api.db.sql("SELECT FROM runs")).toHaveLength(2);
});

test("the socket refuses a choice that its workflow does not offer", async () => {
  const client = await connect((await listening()).url);
  expect(await client.start("go", { model: "large" })).toMatchObject({
    event: "error",
    status: 400,
    error: expect.stringContaining("cannot choose its model"),
  });
});
