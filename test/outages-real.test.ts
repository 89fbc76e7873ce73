import { once } from "node:events";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { S3CheckpointStore } from "../src/checkpoint/s3/index.js";
import { AgentServer, FileCheckpointStore } from "../src/index.js";
import { DockerClient } from "../src/sandbox/docker/client.js";
import { DockerSandbox } from "../src/sandbox/docker/index.js";
import { findBubblewrap } from "../src/sandbox/local/bubblewrap.js";
import { agentCore, agentCoreSandbox } from "./support/agentcore/index.js";
import {
  completed,
  eventually,
  gate,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  startModel,
} from "./support/agents.js";
import { useMinio } from "./support/minio.js";
import { describeDocker, describeLocal, describeStandIn, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { startSecondEngine } from "./support/second-engine.js";
import { ALL_ONLY } from "./support/tiers.js";

const LARGE = "$ head -c 2M /dev/urandom > large";

const waiting = (agent, runId, code) =>
  eventually(async () => expect(await agent.getRun(runId)).toMatchObject({ status: "PENDING", waitingFor: { code } }));
const ended = (agent, runId) => eventually(async () => completed(await agent.getRun(runId)));

async function serve(agent) {
  const server = new AgentServer({ agents: [agent], logger: false });
  onTestFinished(() => server.close());
  const { url } = await server.listen({ port: 0 });
  const ready = (status) => eventually(async () => expect((await fetch(`${url}/ready`)).status).toBe(status));
  return { server, ready };
}

describeDocker("a Docker engine", () => {
  async function setUp(script?) {
    const [engine, model] = await Promise.all([startSecondEngine(), startModel(script)]);
    const db = newDb();
    const sandbox = new DockerSandbox({ host: engine.host, image: engine.image });
    const agent = harnessAgent("codex", { model, db, sandbox });
    return { engine, model, db, sandbox, agent, ...(await serve(agent)) };
  }

  test(
    "that is stopped and started costs neither the running turn nor the queued one, and is swept afterwards",
    ALL_ONLY,
    async () => {
      const begun = gate();
      let hangs = true;
      const script = () => {
        if (!hangs) return undefined;
        hangs = false;
        begun.open();
        return { hang: true, text: "Thinking" };
      };
      const { engine, db, sandbox, agent, ready } = await setUp(script);
      const runs = [await agent.submit("one", { sessionId: "s1" }), await agent.submit("two", { sessionId: "s1" })];
      await begun.opened;
      await engine.stop();
      await Promise.all([ready(503), waiting(agent, runs[0].runId, "sandbox_unavailable")]);
      await engine.start();
      expect([await ended(agent, runs[0].runId), await ended(agent, runs[1].runId)]).toMatchObject([
        { attempts: 2 },
        { attempts: 1 },
      ]);
      await ready(200);
      const { namespace } = await db.open();
      await eventually(async () => expect(await sandbox.list(namespace)).toMatchObject([{ state: "paused" }]));
    },
  );

  test("that hangs gives up the run that it was starting to a healthy replica", ALL_ONLY, async () => {
    const { engine, model, db, agent, ready } = await setUp();
    engine.freeze();
    const { runId } = await agent.submit("go");
    await eventually(async () => expect((await agent.getRun(runId)).startedAt).toBeDefined());
    await serve(harnessAgent("codex", { model, db: newDb({ schema: db.schema }), sandbox: dockerSandbox() }));
    expect(await ended(agent, runId)).toMatchObject({ attempts: 1 });
    await ready(503);
    engine.freeze(false);
    await ready(200);
  });
});

describeDocker("a Docker engine whose disk is full", () => {
  test("is down, though it answers, until it can start a computer again", ALL_ONLY, async () => {
    const { agent } = await sandboxed("codex", dockerSandbox());
    const { ready } = await serve(agent);
    const { call } = DockerClient.prototype;
    const full = { status: 500, body: { message: "mkdir /var/lib/docker/overlay2/1f-init: no space left on device" } };
    const spy = vi.spyOn(DockerClient.prototype, "call").mockImplementation(async function (method, path, options) {
      return path === "/containers/create" ? full : call.call(this, method, path, options);
    });
    onTestFinished(() => spy.mockRestore());
    const { runId } = await agent.submit("go");
    await Promise.all([ready(503), waiting(agent, runId, "sandbox_unavailable")]);
    spy.mockRestore();
    expect(await ended(agent, runId)).toMatchObject({ attempts: 1 });
  });
});

describeStandIn("AgentCore", () => {
  test("has a run wait while its quota of sessions is used up, and fails one that is denied", ALL_ONLY, async () => {
    const { agent, run } = await sandboxed("codex", agentCoreSandbox(), { warmComputerSeconds: 0 });
    const { ready } = await serve(agent);
    const refuse = (status) => {
      agentCore.service.fault = ({ op }) => (op === "stop" ? undefined : status);
    };
    refuse(403);
    expect(await run("denied")).toMatchObject({
      error: { message: expect.stringContaining("AccessDenied") },
      attempts: 1,
    });
    refuse(402);
    const { runId } = await agent.submit("go");
    await Promise.all([ready(503), waiting(agent, runId, "sandbox_unavailable")]);
    refuse(undefined);
    expect(await ended(agent, runId)).toMatchObject({ attempts: 1 });
  });
});

describeLocal("the local sandbox", () => {
  test("is down while bubblewrap can start nothing, and its run waits", ALL_ONLY, async () => {
    const dir = scratchDir();
    // bubblewrap may be started as another user.
    chmodSync(dir, 0o755);
    const refusal = "bwrap: Creating new namespace failed: Resource temporarily unavailable";
    const script = `#!/bin/sh
      [ -e ${dir}/exhausted ] && [ "$1" != --version ] && echo "${refusal}" >&2 && exit 1
      exec ${findBubblewrap()} "$@"`;
    writeFileSync(join(dir, "bwrap"), script, { mode: 0o755 });
    vi.stubEnv("PATH", `${dir}:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { agent } = await sandboxed("codex", localSandbox());
    const { ready } = await serve(agent);
    writeFileSync(join(dir, "exhausted"), "");
    const { runId } = await agent.submit("go");
    await Promise.all([ready(503), waiting(agent, runId, "sandbox_unavailable")]);
    expect((await agent.getRun(runId)).waitingFor.message).toContain(refusal);
    rmSync(join(dir, "exhausted"));
    expect(await ended(agent, runId)).toMatchObject({ attempts: 1 });
    await ready(200);
  });
});

describeLocal("a checkpoint store", () => {
  describe("in S3", () => {
    const newBucket = useMinio();

    test(
      "that is away holds a finished turn until it is back, and a turn that has not begun waits",
      ALL_ONLY,
      async () => {
        const { options } = await newBucket();
        const sockets = new Set();
        const proxy = createServer((client) => {
          const upstream = connect(Number(new URL(options.endpoint).port), "127.0.0.1");
          for (const socket of [client, upstream]) sockets.add(socket.on("error", () => {}));
          client.pipe(upstream).pipe(client);
        });
        await once(proxy.listen(0, "127.0.0.1"), "listening");
        const { port } = proxy.address();
        const cut = () => {
          proxy.close();
          for (const socket of sockets) socket.destroy();
        };
        onTestFinished(cut);
        const store = new S3CheckpointStore({ ...options, endpoint: `http://127.0.0.1:${port}` });
        const { agent } = await sandboxed("codex", localSandbox(), { checkpoints: { store } });
        const { ready } = await serve(agent);
        cut();
        const first = await agent.submit(LARGE);
        await ready(503);
        const second = await agent.submit("hello");
        await waiting(agent, second.runId, "checkpoint_store_failed");
        proxy.listen(port, "127.0.0.1");
        expect([await ended(agent, first.runId), await ended(agent, second.runId)]).toMatchObject([
          { attempts: 1 },
          { attempts: 1 },
        ]);
      },
    );
  });

  test(
    "that stays full for longer than a turn is held has the turn run again once there is room",
    ALL_ONLY,
    async () => {
      let isFull = true;
      class Store extends FileCheckpointStore {
        // The kernel's own error, as a full disk gives it.
        put = async (...args) => (isFull ? writeFileSync("/dev/full", "x") : super.put(...args));
      }
      const checkpoints = { store: new Store({ dir: scratchDir() }) };
      const { agent, db } = await sandboxed("codex", localSandbox(), { checkpoints, queue: { leaseSeconds: 1 } });
      const running = agent.run(LARGE);
      await waiting(
        agent,
        await eventually(async () => (await db.sql("SELECT id FROM runs"))[0].id),
        "checkpoint_store_failed",
      );
      isFull = false;
      expect(completed(await running).attempts).toBe(2);
    },
  );
});
