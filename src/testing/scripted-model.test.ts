import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { ScriptedModel } from "./index.js";

async function start(script) {
  const model = await ScriptedModel.start({ script });
  onTestFinished(() => model.close());
  const post = (path, body, signal) =>
    fetch(`${model.openaiUrl}${path}`, { method: "POST", body: JSON.stringify(body), signal });
  return { model, post };
}

const user = (content) => ({ role: "user", content });

test("a request's prompts leave out what a harness injects, and its tool results are the current turn's", async () => {
  const { model, post } = await start();
  const result = (content) => user([{ type: "tool_result", content }]);
  const reminder = { type: "text", text: "<system-reminder>\n$ not a command\n</system-reminder>" };
  const messages = [user("$ old"), result("old"), user([reminder, { type: "text", text: "$ a\n$ b" }]), result("A")];
  const reply = await (await post("/messages", { messages })).json();
  expect(model.requests).toMatchObject([{ api: "messages", prompts: ["$ old", "$ a\n$ b"], toolResults: ["A"] }]);
  expect(reply).toMatchObject({ stop_reason: "tool_use", content: [{ name: "Bash", input: { command: "b" } }] });

  const input = [user("<environment_context>x</environment_context>"), user("<b>one</b>"), user("two")];
  const { output } = await (await post("/responses", { input })).json();
  expect(model.requests[1].prompts).toEqual(["<b>one</b>", "two"]);
  expect(output[0].content[0].text).toBe("[scripted] This is turn 2. You said: two");
});

test("the recorded usage is what each API reported, and zero for an error", async () => {
  const { model, post } = await start(({ prompt }) =>
    prompt === "no" ? { status: 429, headers: { "retry-after": "7" } } : undefined,
  );
  const { usage: anthropic } = await (await post("/messages", { messages: [user("hi")] })).json();
  expect(model.requests[0].usage).toEqual({
    inputTokens: anthropic.input_tokens + anthropic.cache_read_input_tokens + anthropic.cache_creation_input_tokens,
    outputTokens: anthropic.output_tokens,
    cacheReadTokens: anthropic.cache_read_input_tokens,
    cacheWriteTokens: anthropic.cache_creation_input_tokens,
  });
  const { usage: openai } = await (await post("/responses", { input: "hi" })).json();
  expect(model.requests[1].usage).toMatchObject({
    inputTokens: openai.input_tokens,
    outputTokens: openai.output_tokens,
  });

  const refused = await post("/responses", { input: "no" });
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "7"]);
  expect(Object.values(model.requests[2].usage)).toEqual([0, 0, 0, 0]);
});

test("a cut reply breaks, and a hanging one lasts until the client goes", async () => {
  const { model, post } = await start(({ prompt }) => (prompt === "cut" ? { cut: true } : { hang: true, text: "Hm" }));
  await expect(post("/responses", { input: "cut", stream: true }).then((reply) => reply.text())).rejects.toThrow();

  const abort = new AbortController();
  const arrival = model.waitForRequest(({ prompt }) => prompt === "hang");
  const reply = await post("/messages", { messages: [user("hang")], stream: true }, abort.signal);
  expect(Buffer.from((await reply.body.getReader().read()).value).toString()).toContain("message_start");
  abort.abort();
  await (await arrival).closed;
  expect((await arrival).usage.outputTokens).toBe(1);
});

test("token counts, upgrades, unknown paths and bad bodies are answered and not recorded", async () => {
  const { model, post } = await start();
  expect((await (await post("/messages/count_tokens", { messages: [] })).json()).input_tokens).toBeGreaterThan(0);
  expect((await post("/elsewhere", {})).status).toBe(404);
  expect((await post("/messages", [])).status).toBe(400);
  const upgrade = httpRequest(`${model.openaiUrl}/responses`, {
    headers: { connection: "upgrade", upgrade: "websocket" },
  });
  expect((await once(upgrade.end(), "response"))[0].statusCode).toBe(426);
  expect(model.requests).toEqual([]);
});

test("a script that throws or returns no known reply gives a 400 that says why", async () => {
  const { post } = await start(({ prompt }) => (prompt === "typo" ? { txet: "x" } : Promise.reject(new Error("Oops"))));
  expect(await (await post("/responses", { input: "typo" })).text()).toContain("is not a reply");
  expect(await (await post("/responses", { input: "throw" })).text()).toContain("Oops");
});

test("a wait ends with its signal's reason, or when the model closes", async () => {
  const { model } = await start();
  const abort = new AbortController();
  const aborted = expect(model.waitForRequest(() => false, abort.signal)).rejects.toBe("enough");
  const closed = expect(model.waitForRequest(() => false)).rejects.toMatchObject({ code: "closed" });
  abort.abort("enough");
  await model.close();
  await Promise.all([aborted, closed]);
});
