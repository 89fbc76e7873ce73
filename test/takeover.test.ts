import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { Computer } from "../src/sandbox/computer.js";
import { collect, completed, eventually, gate, harnessAgent, newDb, startModel } from "./support/agents.js";
import { listen } from "./support/listen.js";
import { postgresProxy } from "./support/postgres-proxy.js";
import { needsPrograms } from "./support/programs.js";
import { cluster, wholeStream } from "./support/replicas.js";
import { describeDocker, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

needsPrograms("curl");

const queue = { leaseSeconds: 600 };

/** Runs it here if nobody else has it, and gives it once it is final. */
const outcomeOf = (agent, runId) => collect(agent.resume(runId)).then(() => agent.getRun(runId));

describeDocker("in Docker", () => {
  test("a killed replica's turn is taken over without waiting for its lease", ALL_ONLY, async () => {
    let hang = true;
    const { start, model } = await cluster({ docker: true, queue, script: () => (hang ? { hang } : undefined) });
    const [doomed] = await start(1);
    const run = await doomed.submit("hello");
    await model.waitForRequest(() => true);
    hang = false;
    const [survivor] = await start(1);
    doomed.child.kill("SIGKILL");
    expect(wholeStream(await survivor.events(run))).toMatchObject({ event: "RunCompleted" });
  });
});

/** A turn whose replica reaches Postgres through a proxy, and whose command is in the middle of a download. */
async function downloading() {
  const site = createServer();
  const address = `127.0.0.2:${await listen(site, "127.0.0.2")}`;
  const sandbox = localSandbox({ network: { allow: [address] } });
  const [proxy, model, direct] = [await postgresProxy(), await startModel(), newDb({ queue })];
  const { namespace } = await direct.open();
  const db = newDb({ url: proxy.url, schema: direct.schema, queue });
  const agent = harnessAgent("claude", { model, db, sandbox });
  const requested = once(site, "request");
  const { runId } = await agent.submit(`$ curl -s http://${address} || echo cut`);
  const finished = outcomeOf(agent, runId);
  const [, reply] = await requested;
  site.on("request", (_, again) => again.end("again"));
  const states = async () => (await sandbox.list(namespace)).map(({ state }) => state);
  const frozen = () => eventually(async () => expect(await states()).toEqual(["paused"]));
  const reconnect = () => {
    proxy.down = false;
  };
  return { proxy, model, direct, db, sandbox, agent, runId, finished, reply, states, frozen, reconnect };
}

describeLocal("a replica that is cut off from Postgres", () => {
  test("closes its tunnel and freezes its computer before its successor has the run", ALL_ONLY, async () => {
    const { proxy, model, direct, sandbox, runId, finished, reply, states, frozen, reconnect } = await downloading();
    const fences = () => direct.sql("SELECT fence FROM lanes");
    const before = await fences();
    const mayStart = gate();
    const apiKey = () => mayStart.opened.then(() => "made-up");
    const successor = outcomeOf(harnessAgent("claude", { model, db: direct, sandbox, apiKey }), runId);
    proxy.cutOff();
    await Promise.all([once(reply, "close"), frozen()]);
    expect(await fences()).toEqual(before);

    await eventually(async () => expect(await fences()).not.toEqual(before));
    expect(await states()).toEqual(["paused"]);
    reconnect();
    await eventually(async () => expect(await states()).toEqual([]));
    mayStart.open();
    expect(completed(await successor)).toMatchObject({ attempts: 2 });
    await finished;
  });

  test("goes on in the same computer once it is back", async () => {
    const { proxy, finished, frozen, reconnect } = await downloading();
    proxy.cutOff();
    await frozen();
    reconnect();
    expect(completed(await finished)).toMatchObject({ attempts: 1, content: expect.stringContaining("cut") });
  });

  test("is stopped as well when its connections only go silent", ALL_ONLY, async () => {
    const { proxy, finished, reply, frozen, reconnect } = await downloading();
    proxy.silent = true;
    await Promise.all([once(reply, "close"), frozen()]);
    proxy.cutOff();
    proxy.silent = false;
    reconnect();
    completed(await finished);
  });

  test("carries out a cancel that came while its computer was frozen", ALL_ONLY, async () => {
    const { proxy, direct, runId, finished, frozen, reconnect } = await downloading();
    proxy.cutOff();
    await frozen();
    await (await direct.queue()).requestCancel(runId);
    reconnect();
    expect(await finished).toMatchObject({ status: "CANCELLED" });
  });

  test.for([
    ["cannot freeze keeps a computer that has no network", async () => false, 1],
    ["fails to freeze removes the computer, and goes on in another", () => Promise.reject(new Error("refused")), 2],
  ])("and whose engine %s", ALL_ONLY, async ([, pause, attempts]) => {
    const { proxy, finished, reply, reconnect } = await downloading();
    const spy = vi.spyOn(Computer.prototype, "pause").mockImplementation(pause);
    onTestFinished(() => spy.mockRestore());
    proxy.cutOff();
    await once(reply, "close");
    reconnect();
    expect(completed(await finished)).toMatchObject({ attempts });
  });

  test("for a moment loses nothing, even if its lease was shortened meanwhile", ALL_ONLY, async () => {
    const { proxy, direct, finished, reply, reconnect } = await downloading();
    const leases = (left) => direct.sql(`SELECT FROM lanes WHERE ready_at - now() ${left} interval '1 minute'`);
    proxy.cutOff();
    await direct.sql("UPDATE lanes SET ready_at = now() + interval '3.5 s'");
    reconnect();
    await eventually(async () => expect(await leases(">")).toHaveLength(1));
    reply.end("whole");
    expect(completed(await finished)).toMatchObject({ attempts: 1, content: expect.stringMatching(/whole$/) });
  });
});

describeLocal("a replica that is not cut off", () => {
  test("freezes nothing after its own event loop has stalled", ALL_ONLY, async () => {
    const { db, runId, finished, reply } = await downloading();
    const { lease } = (await db.queue()).worker.attemptAt(runId);
    while (lease.sureForMs > 0);
    const checks = vi.spyOn(lease, "check");
    await eventually(() => expect(checks.mock.calls.length).toBeGreaterThan(2));
    reply.end("whole");
    expect(completed(await finished).content).toMatch(/whole$/);
  });
});
