import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startWithClient } from "../../../test/support/model-client.js";

const user = (...content) => ({ role: "user", content });
const assistant = (...content) => ({ role: "assistant", content });
const text = (words, more?) => ({ type: "text", text: words, ...more });
const closed = (properties, more?) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...more,
});

async function start(script?) {
  const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warnings.mockRestore());
  return { warnings, ...(await startWithClient(script)) };
}

/** Each row changes a request that is accepted. */
function refuses(path, valid, rows) {
  test("the request that the others change is accepted", async () => {
    expect((await (await start()).post(path, valid)).status).toBe(200);
  });

  test.each(rows)("refuses with: %s", async (reason, change, { status = 400, headers, ...shape } = {}) => {
    const { model, post, warnings } = await start();
    const reply = await post(path, { ...valid, ...change }, undefined, headers);
    expect([reply.status, (await reply.json()).error]).toMatchObject([
      status,
      { ...shape, message: expect.stringContaining(reason) },
    ]);
    expect([model.requests.length, model.refusedRequests.length, warnings.mock.calls.length]).toEqual([0, 1, 1]);
  });
}

describe("the Messages API", () => {
  const hi = user(text("hi 😀"));
  const call = (id) => ({ type: "tool_use", id, name: "look", input: {} });
  const result = (id, more?) => ({ type: "tool_result", tool_use_id: id, content: "seen", ...more });
  const tool = (more?) => ({ name: "look", input_schema: closed({}), ...more });
  const image = (data) => ({ type: "image", source: { type: "base64", media_type: "image/png", data } });
  const history = (...more) => ({ messages: [hi, ...more] });
  const valid = {
    ...history(assistant(call("a"), call("b")), user(result("b")), user(result("a"), text("and"))),
    tools: [tool({ strict: true })],
    thinking: { type: "enabled", budget_tokens: 1999 },
  };

  refuses("/messages", valid, [
    ["x-api-key", {}, { status: 401, type: "authentication_error", headers: { "anthropic-version": "2023-06-01" } }],
    ["anthropic-version", {}, { type: "invalid_request_error", headers: { "x-api-key": "made-up" } }],
    ["maximum size", { system: "x".repeat(32 * 2 ** 20) }, { status: 413, type: "request_too_large" }],
    ["surrogate", { system: "😀".slice(0, 1) }],
    ["max_tokens: Field required", { max_tokens: undefined }],
    ["at least one message", { messages: [] }],
    ["non-empty content", history(assistant(), hi)],
    ["must be non-empty", history(user(text("")))],
    ["non-whitespace", history(user(text("\n")))],
    ["trailing whitespace", history(assistant(text("So ")))],
    ["immediately after: b", history(assistant(call("a"), call("b")), user(result("a")))],
    ["immediately after: a", history(assistant(call("a")), user(text("first"), result("a")))],
    ["unexpected `tool_use_id`", history(user(result("a")))],
    ["ids must be unique", history(assistant(call("a")), user(result("a")), assistant(call("a")), user(result("a")))],
    ["single result", history(assistant(call("a")), user(result("a"), result("a")))],
    ["tool_use.id", history(assistant(call("a:1")), user(result("a:1")))],
    ["cannot be empty if", history(assistant(call("a")), user(result("a", { content: "", is_error: true })))],
    ["Found 5", history(user(...Array(5).fill(text("x", { cache_control: { type: "ephemeral" } }))))],
    ["signature: Field required", history(assistant({ type: "thinking", thinking: "Hmm" }, text("x")), hi)],
    ["does not match the provided media type", history(user(image(btoa("GIF89a"))))],
    ["exceeds 10 MB", history(user(image("A".repeat(10 * 2 ** 20 + 4))))],
    ["greater than `thinking.budget_tokens`", { max_tokens: 1999 }],
    ["equal to 1024", { thinking: { type: "enabled", budget_tokens: 1023 } }],
    ["forces tool use", { tool_choice: { type: "any" } }],
    ["custom.name", { tools: [tool({ name: "files.read" })] }],
    ["names must be unique", { tools: [tool(), tool()] }],
    ["Input should be 'object'", { tools: [tool({ input_schema: { type: "string" } })] }],
    ["at the top level", { tools: [tool({ input_schema: closed({}, { anyOf: [{}] }) })] }],
    ["draft 2020-12", { tools: [tool({ input_schema: closed({ pair: { type: "array", items: [{}, {}] } }) })] }],
    ["Property keys", { tools: [tool({ input_schema: closed({ "first name": {} }) })] }],
    ["explicitly set to false", { tools: [tool({ strict: true, input_schema: { type: "object" } })] }],
    ["'minimum' is not", { output_config: { format: { schema: closed({ n: { type: "number", minimum: 1 } }) } } }],
  ]);

  test("a thinking block is accepted as it was given, by any server, and not once it is changed", async () => {
    const giver = await start(() => ({ text: "So", reasoning: "Hmm" }));
    const [thinking, answer] = (await (await giver.post("/messages", history())).json()).content;
    const { post } = await start();
    const status = async (more?) =>
      (await post("/messages", history(assistant({ ...thinking, ...more }, answer), hi))).status;
    const changes = [{}, { thinking: "Hm" }, { signature: thinking.signature.slice(0, -1) }, { signature: "" }];
    expect(await Promise.all(changes.map(status))).toEqual([200, 400, 400, 400]);
  });
});

describe("the Responses API", () => {
  const hi = { role: "user", content: "hi" };
  const call = (id, more?) => ({ type: "function_call", call_id: id, name: "look", arguments: "{}", ...more });
  const output = (id) => ({ type: "function_call_output", call_id: id, output: "" });
  const tool = (more?) => ({ type: "function", name: "look", parameters: closed({}), ...more });
  const format = (schema) => ({ text: { format: { type: "json_schema", name: "answer", strict: true, schema } } });
  const valid = { input: [hi, call("a"), output("a")], tools: [tool()], store: false, ...format(closed({})) };
  const badFormat = { code: "invalid_json_schema", param: "text.format.schema" };

  refuses("/responses", valid, [
    ["Missing bearer", {}, { status: 401, headers: {} }],
    ["failed to parse JSON", { instructions: "😀".slice(1) }],
    ["'model'", { model: undefined }, { code: "missing_required_parameter" }],
    ["must be provided", { input: [] }],
    ["string too long", { input: "x".repeat(10 * 2 ** 20 + 1) }, { code: "string_above_max_length" }],
    [">= 16", { max_output_tokens: 15 }],
    ["No tool output found for function call a", { input: [hi, call("a")] }, { param: "input" }],
    ["No tool output found for custom tool call a", { input: [hi, call("a", { type: "custom_tool_call" })] }],
    ["No tool call found", { input: [hi, output("a")] }],
    ["Duplicate item", { input: [hi, call("a", { id: "fc_1" }), call("a", { id: "fc_1" }), output("a")] }],
    ["could not be verified", { input: [{ type: "reasoning", encrypted_content: "changed" }, hi] }],
    ["not persisted", { input: [{ type: "reasoning", id: "rs_1" }, hi] }, { status: 404 }],
    ["tools[0].tools[0].name", { tools: [{ type: "namespace", name: "files", tools: [tool({ name: "a.b" })] }] }],
    ["missing items", { tools: [tool({ parameters: closed({ list: { type: "array" } }) })] }],
    ["to be false", { tools: [tool({ strict: true, parameters: { type: "object" } })] }],
    ["at the top level", format({ type: "array", items: closed({}) }), badFormat],
    ["Missing 'n'", format(closed({ in: closed({ n: { type: "number" } }, { required: [] }) })), badFormat],
    ["'oneOf' is not permitted", format(closed({ n: { oneOf: [{ type: "number" }] } })), badFormat],
  ]);
});

describe("the Gemini API", () => {
  const hi = { role: "user", parts: [{ text: "hi" }] };
  const call = (thoughtSignature?) => ({
    role: "model",
    parts: [{ functionCall: { name: "look" }, thoughtSignature }],
  });
  const signed = call("skip_thought_signature_validator");
  const result = { role: "user", parts: [{ functionResponse: { name: "look", response: {} } }] };
  const tools = (...names) => ({ tools: [{ functionDeclarations: names.map((name) => ({ name })) }] });

  refuses(
    "/models/gemini-3.8-flash:generateContent",
    { contents: [hi, call(), result, hi, signed, result], ...tools("a.b") },
    [
      ["unregistered callers", {}, { status: 403, headers: {} }],
      ["not specified", { contents: [] }],
      ["must not be empty", { contents: [{ role: "user", parts: [] }] }],
      ["immediately after a function call", { contents: [hi, result] }],
      ["number of function response parts", { contents: [hi, signed, hi] }],
      ["missing a thought_signature", { contents: [hi, call(), result] }],
      ["Corrupted", { contents: [hi, call("changed"), result] }],
      ["Invalid function name", tools("1st")],
      ["Duplicate function", tools("a", "a")],
    ],
  );
});
