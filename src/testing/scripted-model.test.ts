import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { expect, test } from "vitest";
import { startWithClient as start } from "../../test/support/model-client.js";

const user = (content) => ({ role: "user", content });

test("a request's prompts leave out what a harness injects, and its tool results are the current turn's", async () => {
  const { model, post } = await start();
  const result = (id, content = id) => [
    { role: "assistant", content: [{ type: "tool_use", id, name: "Bash", input: {} }] },
    user([{ type: "tool_result", tool_use_id: id, content }]),
  ];
  const reminder = { type: "text", text: "<system-reminder>\n$ not a command\n</system-reminder>" };
  const messages = [
    user("$ old"),
    ...result("old"),
    user([reminder, { type: "text", text: "$ a\n$ b" }]),
    ...result("A"),
  ];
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
  expect(
    (await (await post("/messages/count_tokens", { messages: [user("hi")] })).json()).input_tokens,
  ).toBeGreaterThan(0);
  expect((await post("/elsewhere", {})).status).toBe(404);
  expect((await fetch(`${model.openaiUrl}/messages`, { method: "POST", body: "[]" })).status).toBe(400);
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

const eventsIn = async (reply) =>
  [...(await reply.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));

test("an error inside a stream follows a 200, before or after some text, and is an HTTP error when nothing streams", async () => {
  const { model, post } = await start(({ prompt }) => ({
    streamError: "overloaded",
    text: prompt === "late" ? "Hm" : "",
  }));
  const early = await eventsIn(await post("/messages", { messages: [user("early")], stream: true }));
  expect(early).toMatchObject([{ type: "message_start" }, { type: "error", error: { type: "overloaded_error" } }]);
  const late = await eventsIn(await post("/responses", { input: "late", stream: true }));
  expect(late.map(({ delta }) => delta ?? "").join("")).toBe("Hm");
  expect(late.at(-1)).toMatchObject({ type: "response.failed", response: { error: { code: "server_is_overloaded" } } });
  expect(model.requests.map(({ usage }) => usage.outputTokens)).toEqual([1, 0]);
  expect((await post("/messages", { messages: [user("late")] })).status).toBe(529);
});

test("a named error has each API's own status and code", async () => {
  const { post } = await start(({ prompt }) => ({ error: prompt }));
  const errorOf = async (path, body) => {
    const reply = await post(path, body);
    return { status: reply.status, ...(await reply.json()).error };
  };
  expect([
    await errorOf("/messages", { messages: [user("contextTooLong")] }),
    await errorOf("/responses", { input: "contextTooLong" }),
    await errorOf("/responses", { input: "quota" }),
  ]).toMatchObject([
    { status: 400, type: "invalid_request_error", message: expect.stringContaining("prompt is too long") },
    { status: 400, code: "context_length_exceeded" },
    { status: 429, code: "insufficient_quota" },
  ]);
});

test("a reply holds its messages and calls in order", async () => {
  const { post } = await start(() => ({ parts: [{ text: "Looking", phase: "commentary" }, { shell: "ls" }] }));
  expect(await (await post("/messages", { messages: [user("go")] })).json()).toMatchObject({
    stop_reason: "tool_use",
    content: [{ text: "Looking" }, { name: "Bash" }],
  });
  const { output } = await (await post("/responses", { input: "go" })).json();
  expect(output).toMatchObject([{ phase: "commentary" }, { name: "exec_command" }]);
});

test("side requests go to their own script and list", async () => {
  const sideScript = ({ kind, body }) =>
    kind === "countTokens" ? (body.model === "m" ? { tokens: 7 } : { status: 403 }) : undefined;
  const { model, post } = await start(() => ({ status: 500 }), { sideScript });
  const messages = [user("hi")];
  expect(await (await post("/messages/count_tokens", { messages })).json()).toEqual({ input_tokens: 7 });
  expect((await post("/messages/count_tokens", { messages, model: "other" })).status).toBe(403);
  const { output, usage } = await (await post("/responses/compact", { input: messages })).json();
  expect(output).toMatchObject([user("hi"), { type: "compaction" }]);
  expect(model.sideRequests.map((request) => request.usage.inputTokens)).toEqual([0, 0, usage.input_tokens]);
  expect(model.requests).toEqual([]);
});

test("notes are listed since the prompt, however they arrive, and are no prompts", async () => {
  const { model, post } = await start();
  const [note, done] = ["<turn_note>a & b</turn_note>", "<task-notification>done</task-notification>"];
  const before = [user("old"), user(note), user("go")];
  const asSystem = { role: "system", content: `An event.\n${done}` };
  const reminder = user(`<system-reminder>${done}</system-reminder>`);
  await post("/messages", {
    messages: [...before, user(`Stop hook feedback:\n${note}`), asSystem, user(note), reminder],
  });
  const hooked = user('<hook_prompt hook_run_id="1">&lt;turn_note&gt;a &amp; b&lt;/turn_note&gt;</hook_prompt>');
  await post("/responses", { input: [...before, hooked, user(note), { role: "developer", content: note }] });
  expect(model.requests).toMatchObject([
    { prompts: ["old", "go"], notes: [note, done, note, done] },
    { prompts: ["old", "go"], notes: [note, note, note] },
  ]);
});

test("a Codex script that is still running is waited for without the script, also across a compaction", async () => {
  const { model, post } = await start(({ toolResults }) =>
    toolResults.length === 0 ? { shell: "build", viaExec: true } : { text: toolResults.join() },
  );
  const next = async (...input) =>
    (await (await post("/responses", { input: [user("go"), ...input] })).json()).output[0];
  const answered = (call, output) => [call, { type: `${call.type}_output`, call_id: call.call_id, output }];
  const started = answered(await next(), "Script running with cell ID 4\nWall time 30.0 seconds\nOutput:\none ");
  const summary = await next(...started, { type: "compaction_trigger" });
  const wait = await next(summary);
  expect(wait).toMatchObject({ name: "wait", arguments: '{"cell_id":"4"}' });
  await next(summary, ...answered(wait, "Script completed\nWall time 1.0 seconds\nOutput:\ntwo"));
  expect(model.requests.map(({ toolResults }) => toolResults)).toEqual([[], [], [], ["one two"]]);
});

test("the default script fills in what an earlier prompt told it to remember, and nothing else", async () => {
  const { post } = await start();
  const messages = [user("Remember pet: cat"), user("$ echo {{pet}} {{other}}")];
  const { content } = await (await post("/messages", { messages })).json();
  expect(content[0].input.command).toBe("echo cat {{other}}");
});

test("a pace that cannot be kept is refused, and a paced reply ends when its client goes", async () => {
  await expect(start(undefined, { pace: { tokensPerSecond: 0 } })).rejects.toMatchObject({ code: "invalid_settings" });
  const { model, post } = await start(undefined, { pace: { tokensPerSecond: 0.01 } });
  const abort = new AbortController();
  await post("/messages", { messages: [user("hi")], stream: true }, abort.signal);
  abort.abort();
  await model.requests[0].closed;
  expect(model.requests[0].usage.outputTokens).toBe(1);
});
