import { once } from "node:events";
import { expect, test } from "vitest";
import { eventually, gate, KEY } from "../../test/support/agents.js";
import { relayBefore as setUp, sse } from "../../test/support/relay.js";
import { modelError, replyRefused } from "../core/errors.js";

test.each([
  ["claude", "apiKey", { "x-api-key": KEY }, "/base/v1/messages?beta=true"],
  ["claude", "oauthToken", { authorization: `Bearer ${KEY}` }, "/base/v1/messages?beta=true"],
  ["codex", "apiKey", { authorization: `Bearer ${KEY}` }, "/base/responses"],
])(
  "%s's %s is added on the host, and the guest's own credentials are dropped",
  async (harness, type, expected, url) => {
    const { send, got } = await setUp(harness, { secret: { type, value: KEY } });
    const headers = {
      authorization: "guest",
      "x-api-key": "guest",
      cookie: "guest",
      "openai-project": "guest",
      "user-agent": "kept",
    };
    const { access } = await send({}, { headers });
    expect(JSON.stringify(access)).not.toContain(KEY);
    expect(got).toMatchObject([{ url, headers: { ...expected, "user-agent": "kept" } }]);
    expect(Object.values(got[0].headers)).not.toContain("guest");
  },
);

test.each([
  ["POST", "/v1/files"],
  ["POST", "/v1/messages/batches"],
  ["POST", "/v1/messages?beta=true&x=1"],
  ["POST", "/v1/messages/%2e%2e%2ffiles"],
  ["PUT", "/v1/messages"],
])("%s %s is not forwarded", async (method, path) => {
  const { send, got } = await setUp("claude");
  expect((await send({}, { method, path })).status).toBe(404);
  expect(got).toEqual([]);
});

test("nothing is forwarded between turns, and the end of a turn ends its requests", async () => {
  const [arrived, dropped] = [gate(), gate()];
  const answer = (reply) => arrived.open(reply.on("close", dropped.open));
  const { relay, turn, post, got } = await setUp("claude", { answer });
  const access = await relay.during(turn, async (access) => {
    post(access, {}).catch(() => {});
    await arrived.opened;
    return access;
  });
  await dropped.opened;
  expect((await post(access, {})).status).toBe(403);
  expect(got).toHaveLength(1);
});

const user = (content) => ({ messages: [{ role: "user", content: [content] }] });

test.each([
  ["claude", "providerTools", { tools: [{ type: "web_search_20250305", name: "web_search" }] }],
  ["claude", "providerTools", { tools: [{ type: "something_new_20300101" }] }],
  ["claude", "providerTools", { mcp_servers: [{ url: "https://example.com" }] }],
  [
    "claude",
    "providerTools",
    user({ type: "tool_result", content: [{ type: "image", source: { type: "url", url: "https://example.com" } }] }),
  ],
  ["claude", "storedObjects", user({ type: "document", source: { type: "file", file_id: "file_1" } })],
  ["claude", "storedObjects", { container: "container_1" }],
  ["codex", "providerTools", { tools: [{ type: "web_search" }] }],
  [
    "codex",
    "providerTools",
    { input: [{ type: "additional_tools", tools: [{ type: "namespace", tools: [{ type: "mcp" }] }] }] },
  ],
  [
    "codex",
    "providerTools",
    { input: [{ role: "user", content: [{ type: "input_image", image_url: "https://example.com" }] }] },
  ],
  ["codex", "storedObjects", { previous_response_id: "resp_1" }],
  ["codex", "storedObjects", { input: [{ id: "msg_1" }] }],
  ["codex", "storedObjects", { input: [{ role: "user", content: [{ type: "input_file", file_id: "file_1" }] }] }],
  ["codex", "storedObjects", { store: true }],
])("%s needs %s for %j", async (harness, option, body) => {
  const closed = await setUp(harness);
  expect(await closed.send(body)).toMatchObject({ status: 400, body: expect.stringContaining(`relay.${option}`) });
  expect(closed.got).toEqual([]);
  expect((await (await setUp(harness, { allow: { [option]: true } })).send(body)).status).toBe(200);
});

test("a tool's own arguments and schema may look like anything", async () => {
  const lookalike = { type: "url", file_id: "f", tools: [{ type: "web_search" }] };
  const body = {
    ...user({ type: "tool_use", input: lookalike }),
    tools: [{ name: "mine", input_schema: { properties: lookalike } }],
  };
  const { send, got } = await setUp("claude");
  await send(body);
  expect(JSON.parse(got[0].body)).toEqual(body);
});

test("what goes upstream is what was checked, and is not stored there", async () => {
  const { send, got } = await setUp("codex");
  await send('{"tools":[{"type":"web_search"}],"tools":[]}');
  expect(got[0].body).toBe('{"tools":[],"store":false}');
});

test.each([
  ["not JSON", "{"],
  ["no object", "[]"],
  ["too deep", `{"a":${"[".repeat(200_000)}${"]".repeat(200_000)}}`],
  ["a multitude of small values", `{"a":[${"{},".repeat(400_000)}0]}`],
  ["too large", `{"a":"${"x".repeat(65 * 2 ** 20)}"}`],
])("a body that is %s is refused", async (_, body) => {
  const { send, got } = await setUp("claude");
  expect((await send(body)).status).toBe(400);
  expect(got).toEqual([]);
});

test("tokens are passed on as they come, and counted even if the stream breaks", async () => {
  const usage = { input_tokens: 10, cache_read_input_tokens: 5, cache_creation_input_tokens: 2, output_tokens: 1 };
  const events = `data: ${JSON.stringify({ message: { usage } })}\n\ndata: {"usage":{"output_tokens":7}}\n\n`;
  const upstream = gate();
  const answer = (reply) =>
    reply.writeHead(200, { "content-type": "text/event-stream" }).write(events, () => upstream.open(reply));
  const { relay, turn, post, meter } = await setUp("claude", { answer });
  await relay.during(turn, async (access) => {
    const reader = (await post(access, {})).body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toBe(events);
    (await upstream.opened).destroy();
    await expect(reader.read()).rejects.toThrow();
  });
  expect(meter.usage).toEqual({ inputTokens: 17, outputTokens: 7, cacheReadTokens: 5, cacheWriteTokens: 2 });
});

test("an answer that is not streamed is counted too", async () => {
  const usage = { input_tokens: 9, output_tokens: 4, input_tokens_details: { cached_tokens: 3 } };
  const answer = (reply) => reply.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ usage }));
  const { send, meter } = await setUp("codex", { answer });
  await send({});
  expect(meter.usage).toEqual({ inputTokens: 9, outputTokens: 4, cacheReadTokens: 3, cacheWriteTokens: 0 });
});

test("a compaction at the provider, which its totals leave out, is counted too", async () => {
  const last = { input_tokens: 10, output_tokens: 1 };
  const usage = { ...last, iterations: [{ type: "compaction", input_tokens: 900, output_tokens: 20 }, last] };
  const { send, meter } = await setUp("claude", {
    answer: (reply) => reply.end(`data: ${JSON.stringify({ usage })}\n\n`),
  });
  await send({});
  expect(meter.usage).toMatchObject({ inputTokens: 910, outputTokens: 21 });
});

test("an error that quotes the key, a cookie and a redirect do not reach the guest", async () => {
  const answer = (reply) =>
    reply.writeHead(307, { location: "/elsewhere", "set-cookie": "a=b", "retry-after": "3" }).end(`bad ${KEY}`);
  const { send, got } = await setUp("claude", { answer });
  const { body, headers } = await send({});
  expect(body).toBe("bad [key]");
  expect(["location", "set-cookie", "retry-after"].map((name) => headers.get(name))).toEqual([null, null, "3"]);
  expect(got).toHaveLength(1);
});

test("a failed turn names what the relay met, not the 502 that the harness saw", async () => {
  const { relay, turn, post, upstream } = await setUp("claude");
  await once(upstream.close(), "close");
  const failing = relay.during(turn, async (access) =>
    Promise.reject(modelError((await post(access, {})).status, "bad gateway")),
  );
  await expect(failing).rejects.toMatchObject({
    code: "model_unreachable",
    message: expect.stringContaining("ECONNREFUSED"),
  });
});

const COUNT = { path: "/v1/messages/count_tokens" };

test("a stream that the upstream breaks is explained by what the relay met", async () => {
  const { relay, turn, post } = await setUp("claude", {
    answer: (reply) => reply.write(": \n", () => reply.destroy()),
  });
  const failing = relay.during(turn, async (access) => {
    await post(access, {})
      .then((answer) => answer.text())
      .catch(() => {});
    throw modelError(undefined, "terminated");
  });
  await expect(failing).rejects.toThrow(new URL(turn.baseUrl).origin);
});

test.each([
  ["another status", {}, modelError(500, "the harness's own")],
  ["a refusal in a 200", {}, replyRefused("the harness's own")],
  ["the same status, on a token count", COUNT, modelError(400, "the harness's own")],
])("a 400 that the relay met does not explain %s", async (_, init, error) => {
  const { relay, turn, post } = await setUp("claude", { answer: (reply) => reply.writeHead(400).end() });
  const failing = relay.during(turn, async (access) => {
    await (await post(access, {}, init)).text();
    throw error;
  });
  await expect(failing).rejects.toBe(error);
});

test("a key that got a 401 is not sent again for that model and path, nor for more than eight", async () => {
  const { relay, turn, post, got } = await setUp("claude", { answer: (reply) => reply.writeHead(401).end() });
  const asked = [["a"], ["a"], ["a", COUNT], ...[..."bcdefghijk"].map((model) => [model])];
  await relay.during(turn, async (access) => {
    for (const [model, init] of asked) expect((await post(access, { model }, init)).status).toBe(401);
  });
  expect(got.map(({ body }) => JSON.parse(body).model).join("")).toBe("aabcdefg");
});

test("Codex's web search is forwarded only with providerTools", async () => {
  const search = [{ commands: {} }, { path: "/alpha/search" }];
  const closed = await setUp("codex");
  expect(await closed.send(...search)).toMatchObject({ status: 400, body: expect.stringContaining("providerTools") });
  expect(closed.got).toEqual([]);
  const open = await setUp("codex", { allow: { providerTools: true } });
  await open.send(...search);
  expect(open.got).toMatchObject([{ url: "/base/alpha/search", body: '{"commands":{}}' }]);
});

test("a search that succeeds always has results, by which it is told from one that failed", async () => {
  const answer = (reply) => reply.writeHead(200, { "content-type": "application/json" }).end('{"output":"Cats"}');
  const { send } = await setUp("codex", { answer, allow: { providerTools: true } });
  expect((await send({}, { path: "/alpha/search" })).body).toBe('{"output":"Cats","results":[]}');
});

test("a refusal that Codex takes for an empty answer fails the turn, unless it was a subagent's", async () => {
  const item = { type: "message", content: [{ type: "refusal", refusal: "I cannot help" }] };
  const { send } = await setUp("codex", {
    answer: (reply) => reply.end(sse({ type: "response.output_item.done", item })),
  });
  await expect(send({})).rejects.toThrow("refused to answer (I cannot help)");
  expect((await send({}, { headers: { "x-openai-subagent": "collab_spawn" } })).status).toBe(200);
});

/** A relay with a budget, whose upstream leaves each answer to the test. */
async function budgeted(harness, maxTokens, spent = 0) {
  const [replies, errors] = [[], []];
  const budget = { maxTokens, spent, onExceeded: (error) => errors.push(error) };
  const setup = await setUp(harness, { budget, answer: (reply) => replies.push(reply) });
  const arrived = (index) => eventually(() => replies[index] ?? expect.unreachable());
  const finish = async (index, input_tokens, output_tokens) =>
    (await arrived(index))
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ usage: { input_tokens, output_tokens } }));
  const sent = () => setup.got.map(({ body }) => JSON.parse(body));
  const during = (work) => setup.relay.during(setup.turn, (access) => work((...args) => setup.post(access, ...args)));
  return { ...setup, errors, arrived, finish, sent, during };
}

test.each([
  ["claude", { max_tokens: 1e9 }, 90_000, { max_tokens: 10_000 }],
  ["claude", { max_tokens: "many" }, 90_000, { max_tokens: 10_000 }],
  ["claude", { max_tokens: 500 }, 90_000, { max_tokens: 500 }],
  ["claude", { thinking: { budget_tokens: 9000 } }, 99_999, { max_tokens: 1025, thinking: { budget_tokens: 1024 } }],
  ["codex", {}, 90_000, { max_output_tokens: 10_000 }],
])("%s's request %j, with %i of 100,000 tokens spent, is sent as %j", async (harness, body, spent, expected) => {
  const { send, sent, finish } = await budgeted(harness, 100_000, spent);
  await Promise.all([send(body), finish(0, 0, 1)]);
  expect(sent()).toMatchObject([expected]);
});

test("requests run together while their worst cases fit, and the others wait for what is left", async () => {
  const { during, arrived, finish, sent } = await budgeted("claude", 100_000);
  await during(async (post) => {
    const answers = [1, 2, 3].map(async () => (await post({ max_tokens: 40_000 })).text());
    await arrived(1);
    await finish(0, 1000, 40_000);
    await finish(1, 1000, 40_000);
    await finish(2, 1000, 17_000);
    await Promise.all(answers);
  });
  expect(sent().map(({ max_tokens }) => max_tokens)).toEqual([40_000, 40_000, 18_000]);
});

test("the count that crosses the limit ends the turn, whatever the guest then says", async () => {
  const { during, arrived, errors, got } = await budgeted("claude", 10_000);
  const turn = during(async (post) => {
    const answers = [1, 2, 3].map(() => post({}).then((answer) => answer.text()));
    const settled = Promise.allSettled(answers);
    const reply = await arrived(0);
    reply.write(`data: ${JSON.stringify({ message: { usage: { input_tokens: 10_001 } } })}\n\n`);
    await Promise.all([once(reply, "close"), settled]);
    expect(await (await post({})).text()).toContain("maxTokens of 10000: 10001 were counted");
    return "all went well";
  });
  await expect(turn).rejects.toMatchObject({ code: "limit_reached" });
  expect([errors, got]).toMatchObject([[await turn.catch((error) => error)], [{}]]);
});

const OPENED = `data: {"type":"message_start","message":{"usage":{"input_tokens":100,"output_tokens":1}}}\n\n`;

test.each([
  ["is left before any answer", 30_000 + 4096 + 20, (_, leave) => leave()],
  ["is cut after its input was counted", 30_000 + 100, (reply) => reply.write(OPENED, () => reply.destroy())],
  ["ends without a count", 30_000 + 4096 + 20, (reply) => reply.end("{}")],
  ["times out at a gateway", 30_000 + 4096 + 20, (reply) => reply.writeHead(504).end()],
  ["is turned down", 0, (reply) => reply.writeHead(429).end()],
])("a request that %s is charged %i tokens", async (_, charge, end) => {
  const { during, arrived, finish, sent } = await budgeted("claude", 100_000);
  await during(async (post) => {
    const client = new AbortController();
    const first = post({ max_tokens: 30_000 }, { signal: client.signal }).then((answer) => answer.text());
    end(await arrived(0), () => client.abort());
    await first.catch(() => {});
    await Promise.all([post({ max_tokens: 1e6 }).then((answer) => answer.text()), finish(1, 1, 1)]);
  });
  expect(sent()[1].max_tokens).toBe(100_000 - charge);
});

const OVERLOADED = { type: "error", error: { type: "overloaded_error" } };
const [CREATED, FAILED] = ["created", "failed"].map((step) => ({
  type: `response.${step}`,
  response: { usage: null },
}));
const block = (type) => ({ type: "content_block_start", content_block: { type } });
const item = (type) => ({ type: "response.output_item.added", item: { type } });
const bytesOf = (value) => JSON.stringify(value).length;
const CODEX_INPUT = 4096 + bytesOf({ max_output_tokens: 30_000, store: false });

test.each([
  ["claude", "at once", 0, sse(OVERLOADED)],
  ["claude", "before any output", 101, OPENED + sse({ type: "ping" }, OVERLOADED)],
  ["claude", "after text", 101 + bytesOf(block("text")), OPENED + sse(block("text"), OVERLOADED)],
  ["claude", "after thinking", 30_100, OPENED + sse(block("text"), block("thinking"), OVERLOADED)],
  ["codex", "before any output", 0, sse(CREATED, FAILED)],
  ["codex", "in an error event", 0, sse(CREATED, { type: "error", code: "server_error" })],
  ["codex", "after text", CODEX_INPUT + bytesOf(item("message")), sse(CREATED, item("message"), FAILED)],
  ["codex", "after reasoning", CODEX_INPUT + 30_000, sse(CREATED, item("reasoning"), FAILED)],
])("%s's stream that the provider gives up %s is charged %i tokens", async (harness, _, charge, events) => {
  const { during, arrived, finish, sent } = await budgeted(harness, 100_000);
  const limit = harness === "claude" ? "max_tokens" : "max_output_tokens";
  await during(async (post) => {
    const first = post({ [limit]: 30_000 }).then((answer) => answer.text());
    (await arrived(0)).end(events);
    await first;
    await Promise.all([post({ [limit]: 1e6 }).then((answer) => answer.text()), finish(1, 1, 1)]);
  });
  expect(sent()[1][limit]).toBe(100_000 - charge);
});

test("a PDF may cost anything, so leaving its request uses up the budget; the turn's own end charges nothing", async () => {
  const pdf = { input: [{ role: "user", content: [{ type: "input_file", file_data: "data:," }] }] };
  const { during, arrived, errors } = await budgeted("codex", 1e9);
  await during(async (post) => {
    post(pdf).catch(() => {});
    await arrived(0);
  });
  const turn = during(async (post) => {
    const answer = post(pdf).catch(() => {});
    expect(errors).toEqual([]);
    (await arrived(1)).end("{}");
    await answer;
    await post({}).catch(() => {});
  });
  await expect(turn).rejects.toThrow("0 were counted, and requests that ended without a count");
  expect(errors).toHaveLength(1);
});
