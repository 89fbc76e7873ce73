import { once } from "node:events";
import { serve } from "@hono/node-server";
import { Ajv2020 } from "ajv/dist/2020.js";
import { createParser } from "eventsource-parser";
import { SignJWT } from "jose";
import { expect, onTestFinished } from "vitest";
import { Service } from "../../src/compose/service.js";
import { createApp } from "../../src/server/app.js";
import { functionAgent, gate, newDb, untilAborted } from "./agents.js";

export const JWT_SECRET = "made-up-secret-of-at-least-32-bytes";
export const JWT = { verificationKeys: [JWT_SECRET], algorithm: "HS256" };
export const RUNS = "/agents/fn/runs";

export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** The headers of a caller with these claims. */
export async function signedIn(claims, key = new TextEncoder().encode(JWT_SECRET), header = { alg: "HS256" }) {
  return bearer(await new SignJWT(claims).setProtectedHeader(header).sign(key));
}

/** Echoes its message. One that begins with "hold" says "held" and waits for `release`; "fail" fails; "tool" uses one. */
export function echoAgent(options = {}) {
  const held = gate();
  const released = gate();
  const agent = functionAgent(options, async ({ prompt, emit, signal }) => {
    if (prompt.startsWith("fail")) throw new Error("It broke");
    if (prompt.startsWith("hold")) {
      await emit({ type: "text", text: "held" });
      held.open();
      await Promise.race([released.opened, untilAborted(signal)]);
    }
    if (prompt.startsWith("tool")) {
      await emit({ type: "toolStarted", id: "t1", name: "echo", args: { text: prompt } });
      await emit({ type: "toolCompleted", id: "t1", result: prompt, isError: false });
    }
    await emit({ type: "text", text: prompt });
    return { content: prompt };
  });
  return { agent, held: held.opened, release: released.open };
}

let contract: Promise<{ operations; ajv }> | undefined;

/** The published document, which is what every answer is held against. */
async function readContract(service) {
  const document = await (await appOn(service).fetch(new Request("http://localhost/openapi.json"))).json();
  const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(document, "api");
  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );
  return { operations, ajv };
}

function appOn(service, options = {}) {
  return createApp({
    service,
    closing: new AbortController().signal,
    isReady: async () => true,
    metrics: async () => "up 1\n",
    onRequest() {},
    onError() {},
    ...options,
  });
}

async function conform(method, route, response, value) {
  const { operations, ajv } = await contract;
  const type = response.headers.get("content-type").split(";")[0];
  const known = operations.some((it) => it.method === method && it.path === route);
  const steps = ["paths", route, method.toLowerCase(), "responses", `${response.status}`, "content", type, "schema"];
  const pointer = steps.map((step) => encodeURIComponent(step.replaceAll("/", "~1"))).join("/");
  // A refusal by origin, host or path can meet any route, so the document does not list it for each.
  const listed = ajv.getSchema(`api#/${pointer}`);
  const general = !known || [400, 403, 413].includes(response.status);
  const validate = listed ?? (general && ajv.getSchema("api#/components/schemas/Error"));
  expect(validate, `${method} ${route} documents ${response.status} ${type}`).toBeTruthy();
  expect(validate(value) ? [] : validate.errors, `${method} ${route}: ${JSON.stringify(value)}`).toEqual([]);
}

async function* readFrames(body, check) {
  const frames = [];
  const parser = createParser({
    onEvent({ event, id, data }) {
      const frame = JSON.parse(data);
      expect({ event, id }).toEqual({ event: frame.event, id: frame.event_index?.toString() });
      frames.push(frame);
    },
  });
  for await (const text of body.pipeThrough(new TextDecoderStream())) {
    parser.feed(text);
    for (const frame of frames.splice(0)) {
      await check(frame);
      yield frame;
    }
  }
}

/** An API on a service that exists already. The test fails if it meets an unexpected error. */
export function apiOn(service, options = {}) {
  const closing = new AbortController();
  const errors = [];
  const served = [];
  const hooks = { onError: (error) => errors.push(error), onRequest: (request) => served.push(request) };
  const app = appOn(service, { closing: closing.signal, ...hooks, ...options });
  contract ??= readContract(service);
  onTestFinished(() => {
    closing.abort();
    expect(errors).toEqual([]);
  });

  /** Resolves with `body` parsed, or with `frames` for a stream. Either is checked against the OpenAPI document. */
  async function call(method, path, { form, json, headers = {}, ...init } = {}) {
    const body = form ? new URLSearchParams(form) : json && JSON.stringify(json);
    const type = json && { "content-type": "application/json" };
    const request = { method, body, duplex: "half", headers: { ...type, ...headers }, ...init };
    const response = await app.fetch(new Request(`http://localhost${path}`, request));
    const { route } = served.at(-1);
    const answer = { status: response.status, headers: response.headers, response, route };
    const check = (value) => conform(method, route, response, value);
    const answered = response.headers.get("content-type") ?? "";
    if (answered.startsWith("text/event-stream")) return { ...answer, frames: readFrames(response.body, check) };
    if (answered !== "application/json") return { ...answer, body: await response.text() };
    const value = await response.json();
    await check(value);
    return { ...answer, body: value };
  }

  return {
    app,
    service,
    closing,
    errors,
    served,
    call,
    get: (path, headers?) => call("GET", path, { headers }),
    post: (path, form?, headers?) => call("POST", path, { form, headers }),
    /** A run that is waited for. */
    run: (message, form?, headers?) => call("POST", RUNS, { form: { message, stream: false, ...form }, headers }),
    /** A run in the background. */
    queue: (message, form?, headers?) =>
      call("POST", RUNS, { form: { message, stream: false, background: true, ...form }, headers }),
    operations: async () => (await contract).operations,
    /** Serves on a loopback socket, and resolves with its URL. */
    async listen() {
      const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
      await once(server, "listening");
      onTestFinished(() => {
        server.close();
        server.closeAllConnections();
      });
      return `http://127.0.0.1:${server.address().port}`;
    },
  };
}

/** A started replica with an `echoAgent` called "fn", and any other agents, on a schema of its own. */
export async function startApi({
  agents = [],
  teams,
  workflows,
  sources,
  agent: agentOptions,
  queue,
  db = newDb(),
  ...options
} = {}) {
  const { agent, held, release } = echoAgent(agentOptions);
  const service = new Service({
    db,
    agents: [agent, ...agents],
    teams,
    workflows,
    sources,
    queue: { stopTimeoutSeconds: 0, ...queue },
  });
  await service.start();
  onTestFinished(() => service.drain());
  return { ...apiOn(service, options), db, held, release };
}

export const runPath = ({ run_id }, action = "") => `${RUNS}/${run_id}${action}`;
export const pollPath = (run) => `${runPath(run)}?session_id=${encodeURIComponent(run.session_id)}`;
export const namesOf = (frames) => frames.map(({ event }) => event);

/** A multipart body with these exact bytes. FormData would turn every line break into CRLF. */
export function multipart(fields) {
  const boundary = "----boundary7MA4YWxk";
  const parts = Object.entries(fields).flatMap(([name, value]) => [
    `--${boundary}\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n`,
    value,
    "\r\n",
  ]);
  const body = Buffer.concat([...parts, `--${boundary}--\r\n`].map((part) => Buffer.from(part)));
  return { body, headers: { "content-type": `multipart/form-data; boundary=${boundary}` } };
}
