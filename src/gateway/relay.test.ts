import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { gate, KEY } from "../../test/support/agents.js";
import { listen } from "../../test/support/listen.js";
import { modelError } from "../protocol/errors.js";
import { addUsage, NO_USAGE } from "../protocol/usage.js";
import { Gateway } from "./gateway.js";

const PATHS = { claude: "/v1/messages?beta=true", codex: "/responses" };

/** A relay on a loopback port, before an upstream that keeps what it gets. */
async function setUp(harness, { answer = (reply) => reply.end("{}"), ...settings } = {}) {
  const got = [];
  const upstream = createServer(async (request, reply) => {
    got.push({ url: request.url, headers: request.headers, body: await text(request) });
    answer(reply);
  });
  const port = await listen(createTcpServer((socket) => accept(socket)));
  const { relay, accept } = new Gateway(port);
  const meter = { usage: NO_USAGE };
  const turn = {
    harness,
    secret: { type: "apiKey", value: KEY },
    baseUrl: `http://127.0.0.1:${await listen(upstream)}/base/`,
    allow: { providerTools: false, storedObjects: false },
    onUsage: (increase) => {
      meter.usage = addUsage(meter.usage, increase);
    },
    ...settings,
  };
  const post = (access, body, { path = PATHS[harness], ...init } = {}) =>
    fetch(access.baseUrl + path, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      redirect: "manual",
      ...init,
    });
  const send = (body, init?) =>
    relay.during(turn, async (access) => {
      const reply = await post(access, body, init);
      return { status: reply.status, headers: reply.headers, body: await reply.text(), access };
    });
  return { relay, turn, got, post, send, meter, upstream };
}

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
