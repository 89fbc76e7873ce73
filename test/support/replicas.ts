import { join } from "node:path";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { expect, onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { collect, eventually, KEY, modelUrl, newDb, startModel } from "./agents.js";
import { databaseUrl } from "./database.js";
import { startNode } from "./processes.js";
import { dockerSandbox, testEngine } from "./sandboxes.js";

export const post = (url, fields = {}, init = {}) =>
  fetch(url, { method: "POST", body: new URLSearchParams(fields), ...init });

/** A stream's run events, without the frames that are about the stream itself. */
export async function* eventsOf(response) {
  expect(response.status).toBe(200);
  const frames = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  for await (const { data } of frames) {
    const event = JSON.parse(data);
    if ("event_index" in event) yield event;
  }
}

/** Reads up to the first event of this name, and leaves the stream open. */
export async function readUntil(events, name) {
  const seen = [];
  while (seen.at(-1)?.event !== name) {
    const { done, value } = await events.next();
    if (done) throw new Error(`The stream ended without ${name}: ${JSON.stringify(seen)}`);
    seen.push(value);
  }
  return seen;
}

/** Checks that the indexes have no gap or repeat, and that only the last event is terminal. Returns that one. */
export function wholeStream(events) {
  expect(events.map(({ event_index }) => event_index)).toEqual([...events.keys()]);
  expect(events.filter(({ event }) => /^Run(Completed|Error|Cancelled)$/.test(event))).toEqual([events.at(-1)]);
  return events.at(-1);
}

/** `turnhold serve` on a free port, once it has printed its curl line. */
export async function startServe(args, env?, cwd?, port = 0) {
  const process = startNode("dist/cli/main.js", [...args, "--port", String(port)], env, cwd);
  await process.printed(/^Try: .*\n/m);
  const logs = (msg) =>
    process.output.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line))
      .filter((entry) => entry.msg === msg);
  return { ...process, logs, url: /at (http\S+)/.exec(process.output.stdout)[1] };
}

async function startReplica(plan) {
  const config = join(packageDir(), "test/support/replica-config.mjs");
  const served = await startServe(["serve", config], { PLAN: JSON.stringify(plan), NODE_OPTIONS: "--expose-gc" });
  const { replicaId } = await eventually(() => ({ replicaId: served.logs("started")[0].replicaId }));
  const runs = `${served.url}/agents/${plan.docker ? "coder" : "puppet"}/runs`;
  const submit = async (message, fields?, init?) => {
    const response = await post(runs, { message, background: true, stream: false, ...fields }, init);
    expect(response.status).toBe(202);
    return response.json();
  };
  return {
    ...served,
    replicaId,
    submit,
    run: async (message, fields?) => (await post(runs, { message, stream: false, ...fields })).json(),
    stream: async (message, fields?, init?) => eventsOf(await post(runs, { message, ...fields }, init)),
    resume: async ({ run_id }, fields?) => eventsOf(await post(`${runs}/${run_id}/resume`, fields)),
    async events(run, fields?) {
      return collect(await this.resume(run, fields));
    },
    poll: async ({ run_id, session_id }) => (await fetch(`${runs}/${run_id}?session_id=${session_id}`)).json(),
    cancel: ({ run_id }) => post(`${runs}/${run_id}/cancel`),
    answer: ({ run_id, session_id }, tools, fields?) =>
      post(`${runs}/${run_id}/continue`, { session_id, tools: JSON.stringify(tools), ...fields }),
    async memory() {
      const before = served.output.stdout.length;
      served.child.kill("SIGUSR2");
      return eventually(() => Number(/memory (\d+)\n/.exec(served.output.stdout.slice(before))[1]));
    },
  };
}

/** Server processes that share a schema and nothing else. With `docker` they serve a harness, and else a puppet. */
export async function cluster({ docker = false, script = undefined, queue = {}, kind = "claude", coder = {} } = {}) {
  const db = newDb();
  const { namespace } = await db.open();
  await db.sql("CREATE TABLE gates (name text)");
  const model = docker ? await startModel(script) : undefined;
  const computers = () => dockerSandbox().list(namespace);
  if (docker) {
    onTestFinished(async () => {
      for (const { id } of await computers()) await dockerSandbox().destroy(id);
    });
  }
  const url = new URL(databaseUrl());
  url.searchParams.set("application_name", db.schema);
  const plan = {
    db: { url: url.href, schema: db.schema, poolSize: 3 },
    docker: docker && testEngine(),
    kind,
    coder: { id: "coder", apiKey: KEY, baseUrl: model && modelUrl(kind, model), ...coder },
  };
  const start = (count, more = {}) =>
    Promise.all(Array.from({ length: count }, () => startReplica({ ...plan, queue: { ...queue, ...more } })));
  const open = (gate) => db.sql("INSERT INTO gates VALUES ($1)", [gate]);
  return { db, model, computers, start, open };
}
