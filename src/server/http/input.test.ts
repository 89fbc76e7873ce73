import { once } from "node:events";
import { request } from "node:http";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collect } from "../../../test/support/agents.js";
import { multipart, pollPath, RUNS, startApi } from "../../../test/support/http.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

const FORM = { "content-type": "application/x-www-form-urlencoded" };
const JSON_TYPE = { "content-type": "application/json" };
const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
const DEEP = nested(20_000);

test("each kind of bad input is refused, naming the field", async () => {
  const api = await startApi({ agent: { maxMessageBytes: 100 } });
  const form = (body) => ["POST", RUNS, { body, headers: FORM }];
  const json = (body, path = RUNS) => ["POST", path, { body, headers: JSON_TYPE }];
  const whole = multipart({ message: "hi" });
  for (const [status, names, call] of [
    [422, "message", ["POST", RUNS]],
    [422, "message", form("message=+%0A")],
    [422, "message", form("message=a&message=b")],
    [413, "message", form(`message=${"é".repeat(51)}`)],
    [400, "message", form("message=100%")],
    [400, "message", form("message=%ff")],
    [400, "message", ["POST", RUNS, multipart({ message: Buffer.from([0xff]) })]],
    [422, "stream", form("message=a&stream=maybe")],
    [422, "session_id", form("message=a&session_id=a%00")],
    [422, "user_id", json('{"message":"a","user_id":"\\ud800"}')],
    [400, "metadata", form("message=a&metadata={")],
    [400, "metadata", form('message=a&metadata={"sandbox":1}')],
    [400, "metadata", form('message=a&metadata={"n":1e999}')],
    [400, "metadata", form(`message=a&metadata=${DEEP}`)],
    [400, /output_?schema/i, form('message=a&output_schema={"type":"nonsense"}')],
    [400, "nested", json(`{"session_state":${DEEP}}`, "/sessions")],
    [422, "session_state", json(`{"session_state":${nested(100)}}`, "/sessions")],
    [400, "JSON", json("{")],
    [400, "JSON", json("[]")],
    [400, "fields", form("a=1&".repeat(1000))],
    [400, "multipart", ["POST", RUNS, { ...whole, body: whole.body.subarray(0, -20) }]],
    [400, "multipart", ["POST", RUNS, { ...whole, body: "no boundary here" }]],
    [400, "multipart", ["POST", RUNS, { ...whole, headers: { "content-type": "multipart/form-data" } }]],
    [415, "Content-Type", ["POST", RUNS, { body: "message=a" }]],
    [415, "Content-Type", ["POST", "/sessions", { form: { session_id: "s" } }]],
    [
      415,
      "The body is JSON",
      ["POST", RUNS, { body: '{"message":"a"}', headers: { "content-type": "application/x-www-form-urlencoded" } }],
    ],
    [422, "limit", ["GET", "/sessions?limit=-1"]],
    [422, "page", ["GET", `/sessions?page=${"9".repeat(30)}`]],
    [422, "last_event_index", ["GET", `${RUNS}/x/resume?last_event_index=4294967296`]],
    [400, "session_id", ["GET", "/sessions/%E0%A4"]],
    [404, "session_id", ["GET", "/sessions/a%00"]],
  ]) {
    const answer = await api.call(...call);
    expect([answer.status, JSON.stringify(answer.body.detail)], JSON.stringify(call).slice(0, 200)).toEqual([
      status,
      expect.stringMatching(names),
    ]);
  }
  expect((await api.get("/queue/jobs")).body.data).toEqual([]);
});

test("no input to any route gives a 500, or an answer that the document does not describe", ALL_ONLY, async () => {
  const api = await startApi();
  const odd = fc.oneof(
    fc.constantFrom(
      "",
      "0",
      "-1",
      "1",
      "true",
      "2147483646",
      "253402300799",
      "1e400",
      "9".repeat(40),
      "null",
      "[]",
      "{}",
    ),
    fc.constantFrom(
      "\0",
      "\ud800",
      "agent",
      "team",
      "failed",
      "RUNNING",
      "__proto__",
      '{"__proto__":1}',
      "x".repeat(3000),
    ),
    fc.constantFrom(
      '{"$ref":"#"}',
      '{"type":"object","$async":true}',
      '{"type":"string","pattern":"("}',
      '{"a":"\\u0000"}',
    ),
    fc.string({ unit: "binary" }),
  );
  const encoded = fc.oneof(
    { weight: 9, arbitrary: odd.map((it) => encodeURIComponent(it.toWellFormed())) },
    fc.constantFrom("%", "%ff", "%2"),
  );
  const { components } = (await api.get("/openapi.json")).body;
  for (const { method, path, parameters = [], requestBody } of await api.operations()) {
    const { run_id } = (await api.run("hello", { session_id: "s" })).body;
    const good = {
      agent_id: "fn",
      session_id: "s",
      run_id,
      job_id: run_id,
      db_id: "postgres",
      message: "hi",
      stream: "false",
    };
    const some = (names, values) => {
      const field = (name) => fc.oneof({ weight: 2, arbitrary: fc.constant(good[name]) }, values);
      return fc.record(Object.fromEntries(names.map((name) => [name, field(name)])));
    };
    const namesIn = (where) => parameters.filter((it) => it.in === where).map(({ name }) => name);
    const schema = requestBody?.content["application/json"]?.schema ?? {};
    const bodyNames = Object.keys((components.schemas[schema.$ref?.split("/").at(-1)] ?? schema).properties ?? {});
    const given = (fields) => Object.entries(fields).filter(([, value]) => value !== undefined);
    const joined = (fields) =>
      given(fields)
        .map((pair) => pair.join("="))
        .join("&");
    const parts = some(bodyNames, odd).map((fields) => multipart(Object.fromEntries(given(fields))));
    const bodies = fc.oneof(
      some(bodyNames, fc.oneof(odd, fc.array(odd), fc.jsonValue())).map((json) => ({ json })),
      some(bodyNames, encoded).map((fields) => ({ body: joined(fields), headers: FORM })),
      parts,
      fc.tuple(parts, fc.nat(300), fc.nat(40)).map(([{ body, headers }, at, cut]) => {
        return { body: Buffer.concat([body.subarray(0, at), body.subarray(at + cut)]), headers };
      }),
      fc.record({ body: fc.uint8Array(), headers: fc.constantFrom(FORM, JSON_TYPE, multipart({}).headers, {}) }),
    );
    const inputs = [
      some(namesIn("path"), encoded),
      some(namesIn("query"), encoded),
      some(namesIn("header"), fc.string()),
    ];
    await fc.assert(
      fc.asyncProperty(...inputs, method === "GET" ? fc.constant({}) : bodies, async (ids, query, sent, init) => {
        const url = `${path.replace(/\{(\w+)\}/g, (_, name) => ids[name] ?? "x")}?${joined(query)}`;
        const headers = { ...Object.fromEntries(given(sent)), ...init.headers };
        const { status, frames } = await api.call(method, url, { ...init, headers });
        if (frames) await collect(frames);
        expect(status < 500 || status === 501, `${status} ${api.errors[0]?.stack}`).toBe(true);
      }),
      {
        seed: 3,
        numRuns: parameters.length === 0 && !requestBody ? 1 : bodyNames.includes("message") ? 300 : 40,
      },
    );
  }
});

test("any characters come back intact from the stream, the run, the session and the job", async () => {
  const api = await startApi();
  const wellFormed = "\r\n\n\r--\0\u2028\u0085+%20&=\\u0000😀\uffff\uFEFF\r\n";
  for (const [text, encode] of [
    [`\uFEFF${wellFormed}`, multipart],
    [`\uFEFF${wellFormed}`, (form) => ({ form })],
    [`tool${wellFormed}\ud800 \udc00`, (json) => ({ json })],
  ]) {
    const metadata = { [text]: text };
    const sent = encode({ message: text, metadata: JSON.stringify(metadata) });
    const events = await collect((await api.call("POST", RUNS, sent)).frames);
    expect(events.slice(-2).map(({ content }) => content)).toEqual([text, text]);
    const tools = text.startsWith("tool") ? [{ tool_args: { text }, result: text }] : [];
    const run = (await api.get(pollPath(events[0]))).body;
    expect(run).toMatchObject({ content: text, input: { input_content: text }, metadata, tools });
    expect((await api.get(`/queue/jobs/${run.run_id}`)).body.payload.input).toBe(text);
    const session = await api.call("PATCH", `/sessions/${run.session_id}`, { json: { session_state: metadata } });
    expect(session.body).toMatchObject({ session_name: text, session_state: metadata });
  }
});

test("a body past the limit gets its 413 before it has been sent, with or without a length", async () => {
  const api = await startApi({ maxBodyBytes: 1000 });
  const url = await api.listen();
  for (const [length, sent] of [
    [{ "content-length": "1000000000" }, "message="],
    [{}, `message=${"x".repeat(1000)}`],
  ]) {
    const upload = request(url + RUNS, { method: "POST", headers: { ...FORM, ...length } }).on("error", () => {});
    upload.write(sent);
    const [response] = await once(upload, "response");
    expect(response.statusCode).toBe(413);
    upload.destroy();
  }
  const exact = "stream=0&message=".padEnd(1000, "x");
  expect((await fetch(url + RUNS, { method: "POST", body: exact, headers: FORM })).status).toBe(200);
});
