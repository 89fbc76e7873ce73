import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, Server } from "node:net";
import { text } from "node:stream/consumers";
import { Hono } from "hono";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, eventually, functionAgent, gate, newDb } from "../../test/support/agents.js";
import { eventsOf, post, readUntil, wholeStream } from "../../test/support/replicas.js";
import { AgentServer } from "./agent-server.js";

const CANARY = "canary-5c1e";

async function echo({ prompt, emit }) {
  await emit({ type: "text", text: prompt });
  await emit({ type: "usage", usage: { inputTokens: 7, outputTokens: 3, cacheReadTokens: 0, cacheWriteTokens: 0 } });
  if (prompt.startsWith("fail")) throw new Error(`Cannot do ${prompt}`);
  return { content: prompt };
}

function newServer({ db = newDb(), work = echo, ...options } = {}) {
  const lines = [];
  const logger = pino({ level: "debug" }, { write: (line) => lines.push(line) });
  const server = new AgentServer({ db, agents: [functionAgent({}, work)], logger, ...options });
  onTestFinished(() => server.close());
  const logs = (msg) => lines.map((line) => JSON.parse(line)).filter((entry) => entry.msg === msg);
  return { server, db, lines, logs };
}

async function listening(options?) {
  const made = newServer(options);
  const { url, port } = await made.server.listen({ port: 0 });
  return { ...made, url, port, runs: `${url}/agents/fn/runs` };
}

/** `RunStarted` can reach its reader before the worker has the claim's answer, so only `working` shows that it has. */
function heldWork() {
  const [begun, { open, opened }] = [gate(), gate()];
  const work = (turn) => {
    begun.open();
    return opened.then(() => echo(turn));
  };
  return { open, working: begun.opened, work };
}

const form = (fields) => ({ method: "POST", body: new URLSearchParams(fields) });

test("it listens on loopback, leaves the globals alone, and on close frees the port but not the database", async () => {
  const { Request, Response } = globalThis;
  const { server, db, url, port, runs } = await listening();
  expect(url).toBe(`http://127.0.0.1:${port}`);
  expect(globalThis.Request === Request && globalThis.Response === Response).toBe(true);
  expect(await (await post(runs, { message: "hi", stream: false })).json()).toMatchObject({ content: "hi" });

  await Promise.all([server.close(), server[Symbol.asyncDispose]()]);
  await expect(fetch(`${url}/health`)).rejects.toThrow();
  await expect(server.listen({ port: 0 })).rejects.toMatchObject({ code: "closed" });
  expect(await functionAgent({ db }, echo).run("library")).toMatchObject({ status: "COMPLETED" });
});

test("mounted in another app, it starts with the first request, and close waits for a running turn's stream", async () => {
  const { open, working, work } = heldWork();
  const { server, logs } = newServer({
    basePath: "/os",
    authenticate: (request) => (request.headers.has("x-user") ? { userId: request.headers.get("x-user") } : undefined),
    work,
  });
  const { fetch: handler } = server;
  const app = new Hono().all("/os/*", ({ req }) => handler(req.raw));
  expect((await app.request("/os/agents")).status).toBe(401);
  const init = { ...form({ message: "hi" }), headers: { "x-user": "ann" } };
  const events = eventsOf(await app.request("/os/agents/fn/runs", init));
  const begun = await readUntil(events, "RunStarted");
  await working;

  const closing = server.close();
  await eventually(() => expect(logs("draining")).toMatchObject([{ running: 1 }]));
  expect((await app.request("/os/ready")).status).toBe(503);
  open();
  const [rest] = await Promise.all([collect(events), closing]);
  expect(wholeStream([...begun, ...rest])).toMatchObject({ event: "RunCompleted", content: "hi" });
  expect((await app.request("/os/health")).status).toBe(503);
});

test("a server that was closed before its first request never starts", async () => {
  const { server, lines } = newServer();
  await server.close();
  expect((await server.fetch(new Request("http://localhost/health"))).status).toBe(503);
  expect(lines).toEqual([]);
});

test("a start-up problem is thrown by start and listen, is kept from clients, and can be mended", async () => {
  const old = newDb();
  const [{ version }] = await old.sql("SELECT version FROM turnhold");
  await old.sql("UPDATE turnhold SET version = 999");
  const { server, logs } = newServer({ db: newDb({ schema: old.schema }) });
  const problem = { code: "schema_incompatible", message: expect.stringContaining("Upgrade turnhold") };
  await expect(server.start()).rejects.toMatchObject(problem);
  await expect(server.listen({ port: 0 })).rejects.toMatchObject(problem);
  const ready = () => server.fetch(new Request("http://localhost/ready"));
  const refused = await ready();
  expect([refused.status, (await refused.text()).includes(old.schema)]).toEqual([503, false]);
  expect(logs("not started")).toMatchObject([{ code: problem.code, problem: problem.message }]);

  await old.sql("UPDATE turnhold SET version = $1", [version]);
  expect((await ready()).status).toBe(200);
  await old.sql("UPDATE turnhold SET version = 999");
  expect((await ready()).status).toBe(503);
});

test("a port in use is refused before any run is claimed", async () => {
  const { port } = await listening();
  const { server, logs } = newServer();
  await expect(server.listen({ port })).rejects.toThrow(/port is in use.*--port/);
  expect(logs("started")).toEqual([]);
  expect((await server.listen({ port: 0 })).port).not.toBe(port);
});

test("an address off loopback needs authentication, or leave to do without", async () => {
  // Nothing here is ever bound.
  const bind = vi.spyOn(Server.prototype, "listen").mockImplementation(() => {
    throw new Error("would bind");
  });
  onTestFinished(() => bind.mockRestore());
  for (const host of ["0.0.0.0", "::", "[::]", "192.0.2.1", "::ffff:192.0.2.1"]) {
    await expect(newServer().server.listen({ host })).rejects.toThrow(/OS_SECURITY_KEY.*--allow-unauthenticated/);
  }
  const host = "192.0.2.1";
  await expect(newServer().server.listen({ host, allowUnauthenticated: true })).rejects.toThrow("would bind");
  await expect(newServer({ securityKey: CANARY }).server.listen({ host })).rejects.toThrow("would bind");
  for (const host of ["localhost", "::1", "127.0.0.2"]) {
    await expect(newServer().server.listen({ host })).rejects.toThrow("would bind");
  }
});

test("OS_SECURITY_KEY is the default key, and an empty one is refused rather than taken for none", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const status = async (key, headers = {}) => {
    vi.stubEnv("OS_SECURITY_KEY", key);
    return (await newServer().server.fetch(new Request("http://localhost/agents", { headers }))).status;
  };
  const bearer = { authorization: `Bearer ${CANARY}` };
  expect([await status(CANARY), await status(CANARY, bearer)]).toEqual([401, 200]);
  await expect(status("")).rejects.toThrow(/OS_SECURITY_KEY: .*not empty/);
});

test.each([
  [{ logger: "loud" }, /logger/],
  [{ securityKye: "k" }, /securityKye/],
  [{ agents: undefined }, /agents/],
  [{ agents: [functionAgent({}, echo), functionAgent({}, echo)] }, /"fn"/],
])("bad options are refused by name: %#", (options, reason) => {
  expect(() => newServer(options)).toThrow(reason);
});

test.each([
  ["a declared length", (size) => `content-length: ${size}\r\n\r\n`, ""],
  ["chunks", (size) => `transfer-encoding: chunked\r\n\r\n${size.toString(16)}\r\n`, "\r\n0\r\n\r\n"],
])("a 413 reaches a client that reads nothing until it has sent all of %s", async (_, framing, trailer) => {
  const { port } = await listening({ maxBodyBytes: 2 ** 20 });
  const body = Buffer.alloc(96 * 2 ** 20, "a");
  const socket = connect(port, "127.0.0.1").pause();
  onTestFinished(() => void socket.destroy());
  socket.write("POST /agents/fn/runs HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n");
  socket.write(`content-type: application/x-www-form-urlencoded\r\n${framing(body.length)}`);
  socket.write(body);
  socket.write(trailer);
  await once(socket, "drain");
  expect(await text(socket)).toMatch(/^HTTP\/1.1 413 .*"detail"/s);
});

test("a list that breaks off for an ordinary reason is a warning in the log, and no error", async () => {
  const { server, url, runs, logs } = await listening();
  const run = () => post(runs, { message: randomBytes(100_000).toString("hex"), session_id: "s", stream: false });
  for (let n = 0; n < 2; n++) await (await run()).json();
  const list = await server.fetch(new Request(`${url}/sessions/s/runs`));
  await fetch(`${url}/sessions/s`, { method: "DELETE" });

  await expect(list.text()).rejects.toThrow();
  expect(logs("answer broken off")).toMatchObject([{ level: 40, status: 404, code: "session_not_found" }]);
  expect(logs("request failed")).toEqual([]);
});

test("logs and metrics say what happened, and hold no key, prompt, query, path or error message", async () => {
  const { server, db, url, runs, lines, logs } = await listening({ securityKey: `key-${CANARY}` });
  const headers = { authorization: `Bearer key-${CANARY}` };
  const run = async (message) => (await post(`${runs}?q=${CANARY}`, { message, stream: false }, { headers })).json();
  const [done, failed] = [await run(CANARY), await run(`fail ${CANARY}`)];
  expect([done.content, failed.content]).toEqual([CANARY, expect.stringContaining(CANARY)]);
  await fetch(`${url}/${CANARY}`, { headers });
  await fetch(`${url}/sessions/${CANARY}`, { headers: { authorization: `Bearer wrong-${CANARY}` } });
  await db.sql(`ALTER TABLE sessions ADD CONSTRAINT "${CANARY}\n    at ${CANARY}" CHECK (false) NOT VALID`);
  expect((await post(runs, { message: CANARY }, { headers })).status).toBe(500);

  await eventually(() => expect(logs("attempt")).toHaveLength(2));
  const metrics = await (await fetch(`${url}/metrics`, { headers })).text();
  await server.close();
  expect(lines.join("") + metrics).not.toContain(CANARY);
  expect(logs("attempt")).toMatchObject([
    { runId: done.run_id, componentId: "fn", outcome: "completed", usage: { inputTokens: 7 } },
    { runId: failed.run_id, outcome: "failed", code: "harness_failed" },
  ]);
  expect(logs("request")[0]).toMatchObject({ method: "POST", route: expect.stringMatching(/runs$/), status: 200 });
  expect(logs("request failed")).toMatchObject([
    { code: "persistence_failed", cause: "23514", stack: expect.arrayContaining([expect.any(String)]) },
  ]);
  expect(logs("stopped")).toHaveLength(1);
  for (const line of [
    'attempts_total{component_type="agent",component="fn",outcome="completed",code=""} 1',
    'attempts_total{component_type="agent",component="fn",outcome="failed",code="harness_failed"} 1',
    'tokens_total{component_type="agent",component="fn",kind="input"} 14',
    'turn_seconds_count{component_type="agent",component="fn",outcome="completed"} 1',
  ]) {
    expect(metrics).toContain(`\nturnhold_${line}\n`);
  }
  expect(metrics).toMatch(/^turnhold_http_requests_total\{method="POST",route="\S+runs",status="200"\} 2$/m);
  expect(metrics).toMatch(/^turnhold_step_seconds_count\{step="\w+"\} 2$/m);
  expect(metrics).toMatch(/^process_cpu_seconds_total \d/m);
});

test("the gauges follow the queue, and without a database the server is alive but not ready", async () => {
  const { open, working, work } = heldWork();
  const { db, url, runs } = await listening({ work });
  const metrics = async () => (await fetch(`${url}/metrics`)).text();
  const fields = { message: "hi", session_id: "s1" };
  await readUntil(eventsOf(await post(runs, fields)), "RunStarted");
  const last = eventsOf(await post(runs, fields));
  await working;
  expect(await metrics()).toMatch(/^turnhold_running_turns 1$.*^turnhold_database_up 1$.*^turnhold_queued_runs 1$/ms);
  open();
  await collect(last);

  await db.close();
  expect([(await fetch(`${url}/health`)).status, (await fetch(`${url}/ready`)).status]).toEqual([200, 503]);
  expect(await metrics()).toContain("\nturnhold_database_up 0\n");
  expect(await metrics()).not.toContain("turnhold_queued_runs");
});
