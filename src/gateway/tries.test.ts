import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { eventually, gate, KEY, untilAborted } from "../../test/support/agents.js";
import { relayBefore, sse } from "../../test/support/relay.js";

const STREAM = { "content-type": "text/event-stream" };
const START = { type: "message_start", message: { usage: { input_tokens: 100 } } };
const TEXT = { type: "content_block_start", index: 0, content_block: { type: "text" } };
const END = [
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 5 } },
  { type: "message_stop" },
];
const WHOLE = sse(START, TEXT, ...END);
const OVERLOADED = { type: "error", error: { type: "overloaded_error", message: `Busy ${KEY}` } };

const stream = (events) => (reply) => reply.writeHead(200, STREAM).end(events);
const cut = (events) => (reply) => reply.writeHead(200, STREAM).write(events, () => reply.destroy());
const json = (body) => (reply) =>
  reply.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
const status = (code, headers?, error?) => (reply) => reply.writeHead(code, headers).end(JSON.stringify({ error }));

/** A relay that retries, before an upstream that gives these answers in turn and then repeats the last. */
async function retrying(answers, { harness = "claude", policy = {}, ...settings } = {}) {
  const [notices, gaveUp] = [[], []];
  const outagePolicy = {
    ...{ seconds: 60, knownOrigins: new Set(), hasUsedTokens: false },
    onRetry: async (notice) => void notices.push(notice),
    onGiveUp: (error) => gaveUp.push(error),
    ...policy,
  };
  const answer = (reply) => (answers.length > 1 ? answers.shift() : answers[0])(reply);
  const setup = await relayBefore(harness, { answer, outagePolicy, ...settings });
  const during = (work) => setup.relay.during(setup.turn, (access) => work((init?) => setup.post(access, {}, init)));
  return { ...setup, during, notices, gaveUp };
}

function watching(watched = {}, leaving = new AbortController().signal) {
  const log = [];
  const beforeRequest = async () => {
    log.push("before");
    return { mayReply: Promise.resolve(), end: (answered) => log.push(answered), ...watched };
  };
  return { log, watcher: { beforeRequest, leaving } };
}

describe("in an outage", () => {
  test.each([
    ["a 408", status(408), "model_rejected"],
    ["a 429", status(429), "model_rate_limited"],
    ["a 529", status(529), "model_unavailable"],
    ["a reset", (reply) => reply.destroy(), "model_unreachable"],
    ["an error before any output", stream(sse(START, OVERLOADED)), "model_unavailable"],
    ["a cut before any output", cut(sse(START)), "model_unreachable"],
    ["an end before any output", stream(sse(START)), "model_unreachable"],
    ["a web page", (reply) => reply.writeHead(200, { "content-type": "text/html" }).end("<p>"), "model_unreachable"],
  ])("the harness sees nothing of %s, and the turn is told", async (_, fault, code) => {
    const { log, watcher } = watching();
    const { send, notices } = await retrying([fault, stream(WHOLE)], { watcher });
    expect(await send({})).toMatchObject({ status: 200, body: WHOLE });
    expect(notices).toMatchObject([{ retry: 1, error: { code, message: expect.not.stringContaining(KEY) } }]);
    expect(log).toEqual(["before", false, "before", true]);
  });

  test.each([
    ["retry-after-ms", () => "600"],
    ["retry-after", () => "0.6"],
    ["retry-after", () => new Date(Date.now() + 1700).toUTCString()],
  ])("the next try waits for %s (%#)", async (name, value) => {
    const times = [];
    const timed = (answer) => (reply) => answer(reply, times.push(performance.now()));
    const limited = (reply) => status(429, { [name]: value() })(reply);
    const { send, notices } = await retrying([timed(limited), timed(stream(WHOLE))]);
    await send({});
    expect(notices[0].delaySeconds).toBeGreaterThan(0.5);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(notices[0].delaySeconds * 1000 - 1);
  });

  test.each([
    ["that outlasts the limit", status(529), "model_unavailable", /529.*all of modelOutageSeconds \(0.2\)/, 2],
    ["with a Retry-After beyond the limit", status(429, { "retry-after": "9" }), "model_rate_limited", /beyond/, 1],
    ["of credit", status(429, {}, { code: "insufficient_quota", message: "" }), "model_quota_exhausted", /credit/, 1],
  ])("%s the turn ends with the model's error", async (_, answer, code, message, tries) => {
    const { send, gaveUp, got } = await retrying([answer], { policy: { seconds: 0.2 } });
    await expect(send({})).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
    expect([gaveUp.length, got.length]).toEqual([1, tries]);
  });

  test.each([
    ["a 400", status(400), {}, 400],
    ["a 401", status(401), {}, 401],
    [
      "an error in a stream that cannot pass",
      stream(sse({ type: "error", error: { type: "invalid_request_error" } })),
      {},
      200,
    ],
    ["a 529 on a token count", status(529), { path: "/v1/messages/count_tokens" }, 529],
  ])("%s goes to the harness at once", async (_, answer, init, expected) => {
    const { send, notices, got } = await retrying([answer]);
    expect([(await send({}, init)).status, got.length, notices]).toEqual([expected, 1, []]);
  });

  test("a reply that breaks after output is the harness's to ask for again, and a whole one ends the outage", async () => {
    const broken = stream(sse(START, TEXT, OVERLOADED));
    const { during, notices } = await retrying([broken, status(500), stream(WHOLE), status(500), stream(WHOLE)]);
    await during(async (post) => {
      expect(await (await post()).text()).toContain("overloaded_error");
      for (const _ of [1, 2]) expect(await (await post()).text()).toBe(WHOLE);
    });
    expect(notices.map(({ retry }) => retry)).toEqual([1, 2, 1]);
  });

  test("the wait and the clock go on when the harness hangs up and asks again", async () => {
    const client = new AbortController();
    const policy = { seconds: 0.2, onRetry: async () => client.abort() };
    const { during, got } = await retrying([status(529)], { policy });
    const turn = during((post) => post({ signal: client.signal }).catch(() => post()));
    await expect(turn).rejects.toMatchObject({ code: "model_unavailable" });
    expect(got).toHaveLength(2);
  });

  test.each([
    ["has never answered is given up", {}, false],
    ["has answered this run is waited for", { hasUsedTokens: true }, true],
  ])("an address that refuses connections and %s", async (_, known, isWaitedFor) => {
    const { send, upstream } = await retrying([], { policy: { ...known, seconds: isWaitedFor ? 0.1 : 900 } });
    await once(upstream.close(), "close");
    const { code, message } = await send({}).catch((error) => error);
    expect([code, message.includes("modelOutageSeconds")]).toEqual(["model_unreachable", isWaitedFor]);
  });

  test("an address that answered in an earlier turn is waited for", async () => {
    const { send, upstream } = await retrying([stream(WHOLE)], { policy: { seconds: 0.1 } });
    await send({});
    upstream.close().closeAllConnections();
    await expect(send({})).rejects.toThrow(/ECONNREFUSED.*modelOutageSeconds/);
  });

  test("a turn that is leaving has the request come to its watcher without the rest of the wait", async () => {
    const [leaving, arrived] = [new AbortController(), gate()];
    const { watcher: first } = watching();
    const beforeRequest = (_, signal) =>
      leaving.signal.aborted ? untilAborted(signal, arrived.open()) : first.beforeRequest();
    const { during, got } = await retrying([status(429, { "retry-after": "500" })], {
      policy: { seconds: 900, onRetry: async () => void setImmediate(() => leaving.abort()) },
      watcher: { beforeRequest, leaving: leaving.signal },
    });
    await during((post) => Promise.race([post(), arrived.opened]));
    expect(got).toHaveLength(1);
  });

  test("each try has its own part of the budget", async () => {
    const budget = { maxTokens: 100_000, spent: 0, onExceeded() {} };
    const { send, got } = await retrying([stream(sse(START, OVERLOADED)), stream(WHOLE)], { budget });
    await send({ max_tokens: 1e6 });
    expect(got.map(({ body }) => JSON.parse(body).max_tokens)).toEqual([100_000, 99_900]);
  });

  test("a reply that no wait would mend is paid for five times at most", async () => {
    const { during, got } = await retrying([stream(sse({ type: "response.incomplete" }))], { harness: "codex" });
    const answers = [];
    await during(async (post) => {
      for (let ask = 0; ask < 6; ask++) answers.push(await (await post()).text());
    });
    expect([got.length, answers[5]]).toEqual([5, expect.stringContaining("token limit")]);
  });
});

describe("before the harness can start a call", () => {
  const use = { type: "tool_use", id: "c1", name: "Bash", input: {} };
  const piece = (partial_json) => ({ type: "content_block_delta", index: 1, delta: { partial_json } });
  const opening = sse(
    START,
    { type: "content_block_start", index: 1, content_block: use },
    piece('{"a":'),
    piece("1}"),
  );
  const closing = sse({ type: "content_block_stop", index: 1 }, ...END);
  const items = [
    { type: "function_call", call_id: "c1", name: "run", arguments: "x".repeat(5000) },
    { type: "custom_tool_call", call_id: "c2", name: "exec", input: "go()" },
    { type: "local_shell_call", call_id: "c3", action: { command: ["ls"] } },
    { type: "web_search_call", id: "ws" },
    { type: "message" },
  ];
  const bash = [{ id: "c1", name: "Bash", input: '{"a":1}' }];
  const ofItems = [
    { id: "c1", name: "run", input: "x".repeat(2000) },
    { id: "c2", name: "exec", input: "go()" },
    { id: "c3", name: "local_shell", input: '{"command":["ls"]}' },
  ];
  const done = items.map((item) => ({ type: "response.output_item.done", item }));

  test.each([
    ["claude", "stream", stream(opening + closing), bash],
    ["claude", "body", json({ type: "message", content: [{ ...use, input: { a: 1 } }] }), bash],
    ["codex", "stream", stream(sse(...done, { type: "response.completed", response: { output: items } })), ofItems],
    ["codex", "body", json({ object: "response", output: items }), ofItems],
    ["codex", "compaction", json({ object: "response.compaction", output: items }), []],
  ])("the turn is given the calls in %s's %s", async (harness, _, answer, expected) => {
    const calls = [];
    const { watcher } = watching({ beforeCall: async (call) => void calls.push(call) });
    await (await relayBefore(harness, { answer, watcher })).send({});
    expect(calls).toEqual(expected);
  });

  test("the turn can break the reply off, and that is no outage", async () => {
    const upstream = gate();
    const { watcher, log } = watching({ beforeCall: () => Promise.reject(new Error("not stored")) });
    const answer = (reply) => reply.writeHead(200, STREAM).write(opening, () => upstream.open(reply));
    const { during, notices } = await retrying([answer], { watcher });
    await during(async (post) => {
      const reader = (await post()).body.getReader();
      expect(Buffer.from((await reader.read()).value).toString()).toBe(opening);
      (await upstream.opened).end(closing);
      await expect(reader.read()).rejects.toThrow();
      await eventually(() => expect(log).toEqual(["before", false]));
    });
    expect(notices).toEqual([]);
  });
});
