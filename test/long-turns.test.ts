// A paced turn of 30 steps meets every mishap twice. `paid` is the model server's own count of its replies.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Service } from "../src/compose/service.js";
import { Savepoints } from "../src/turn/savepoints.js";
import {
  collect,
  completed,
  eventually,
  gate,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  startModel,
} from "./support/agents.js";
import { flow, serving } from "./support/children.js";
import { cluster } from "./support/replicas.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox, markedProcesses } from "./support/sandboxes.js";
import { readerOf, savedCalls, sleepMark, stepCommand, steps, stepsIn, upTo } from "./support/steps.js";
import { ALL_ONLY } from "./support/tiers.js";

const PACE = { firstTokenMs: 20, tokensPerSecond: 5000 };
const HANG = { hang: true };
const MiB = 2 ** 20;
const paidTwice = (paid) => paid.filter((step, at) => paid.indexOf(step) < at);
const ofType = (events, type) => events.filter((event) => event.type === type);

/** Servers that are processes of their own, and an agent here that only submits and reads. */
async function fleet(kind, at, { coder = {}, queue = {} } = {}) {
  const replicas = [];
  const add = async () => replicas.push(...(await start(1)));
  const owner = async () => {
    const [lane] = await db.sql("SELECT owner FROM lanes WHERE owner IS NOT NULL");
    return replicas.find(({ replicaId }) => replicaId === lane.owner);
  };
  const means = {
    add,
    /** Resolves with the replica once it has begun to stop. */
    async terminate() {
      const leaving = await owner();
      leaving.child.kill("SIGTERM");
      await leaving.printed(/"draining"/);
      return leaving;
    },
    async kill() {
      await add();
      (await owner()).child.kill("SIGKILL");
      return HANG;
    },
    async removeComputer() {
      for (const { id } of await computers()) await dockerSandbox().destroy(id);
      return HANG;
    },
  };
  const model = steps(at.count, at.mishaps(means), PACE);
  // With a lease this long, only the death of its holder can be what frees a run.
  const plan = { docker: true, kind, script: model.script, coder, queue: { leaseSeconds: 600, ...queue } };
  const { db, start, computers, model: server } = await cluster(plan);
  await add();
  const agent = harnessAgent(kind, { model: server, db, sandbox: dockerSandbox() });
  const follow = async (run) => collect((await db.queue()).watch.follow(run));
  const submit = () => agent.submit("Work", { sessionId: "s1" });
  return { ...model, ...means, db, agent, follow, submit, first: replicas[0] };
}

describeDocker("a deploy", () => {
  test("goes unnoticed by a caller who waits on the replica that stops", async () => {
    const mishaps = ({ add, terminate }) => ({ 2: async () => void (await add().then(terminate)) });
    const { first, paid } = await fleet("claude", { count: 4, mishaps });
    expect(await first.run("Work")).toMatchObject({ status: "COMPLETED", content: "All done." });
    expect([await first.exited, paid]).toMatchObject([{ code: 0 }, upTo(4)]);
    expect(first.logs("attempt")).toMatchObject([{ outcome: "postponed" }]);
  });

  test.for(HARNESSES)("gives %s a steer that came on the way exactly once", ALL_ONLY, async (kind) => {
    const words = "Use pnpm, not npm";
    const mishaps = ({ add, terminate }) => ({
      2: async () => {
        await add().then(terminate);
        await agent.steer((await submitted).runId, words);
      },
    });
    const { agent, submit, follow, paid, requestsFor } = await fleet(kind, { count: 4, mishaps });
    const submitted = submit();
    const events = await follow(await submitted);
    expect(
      events
        .map(({ type }) => type)
        .filter((type) => /^Run(Steered|Resumed|Completed)/.test(type))
        .sort(),
    ).toEqual(["RunCompleted", "RunResumed", "RunSteered"]);
    expect([paid, requestsFor(5).at(-1).raw.split(words).length - 1]).toEqual([upTo(4), 1]);
  });

  test("leaves a Codex run that waits for an approval paused, and does not wait for it", ALL_ONLY, async () => {
    const options = { coder: { requireApproval: true }, queue: { stopTimeoutSeconds: 600 } };
    const { first, agent, follow, submit, terminate } = await fleet(
      "codex",
      { count: 1, mishaps: () => ({}) },
      options,
    );
    const run = await submit();
    const [{ id }] = (await follow(run)).at(-1).tools;
    await terminate();
    expect(await first.exited).toMatchObject({ code: 0 });
    completed(await agent.continue(run.runId, [{ callId: id, approved: true }]));
    expect(await stepsIn(agent)).toEqual([1]);
  });
});

describeLocal("a deploy [local]", () => {
  /** Resolves with the run, which a second replica ends after `stopFirst` has stopped the first. */
  async function deployed(kind, scriptFor, stopTimeoutSeconds, stopFirst) {
    const model = await startModel(scriptFor);
    const start = async (schema?) => {
      const db = newDb({ schema, queue: { stopTimeoutSeconds } });
      const agent = harnessAgent(kind, { model, db, sandbox: localSandbox() });
      const service = new Service({ agents: [agent] });
      await service.start();
      return { db, agent, service, queue: await service.queue() };
    };
    const first = await start();
    const run = await first.agent.submit("Work", { sessionId: "s1" });
    await stopFirst(first.queue.watch.follow(run), () => first.service.drain());
    const { agent, queue } = await start(first.db.schema);
    return { agent, events: await collect(queue.watch.follow(run)), run: completed(await agent.getRun(run.runId)) };
  }

  test.for(HARNESSES)("takes back a reply of %s that it had to cut", ALL_ONLY, async (kind) => {
    const { script } = steps(1, { 2: () => ({ hang: true, text: "Half" }) });
    const { run, events } = await deployed(kind, script, 0.1, async (following, drain) => {
      let shown = "";
      for await (const { content = "" } of following) {
        shown += content;
        if (shown.endsWith("Half")) break;
      }
      await drain();
    });
    expect([run.content, readerOf(events).text]).toEqual(["All done.", "Step 1.\n\nAll done."]);
  });

  test("lets one subagent's call end when another asks the model", ALL_ONLY, async () => {
    const [mark, draining] = [sleepMark(), gate()];
    const spawn = (prompt) => ({
      tool: "Agent",
      args: { description: prompt, prompt, subagent_type: "general-purpose" },
    });
    const script = async ({ prompt, toolResults }) => {
      if (toolResults.length > 0) return { text: "Done." };
      if (prompt === "slow") return { shell: `sleep ${mark}; echo whole > slow.txt` };
      if (prompt === "quick") return draining.opened.then(() => ({ shell: "echo quick" }));
      return { parallel: [spawn("slow"), spawn("quick")] };
    };
    const { agent } = await deployed("claude", script, 600, async (following, drain) => {
      await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
      const heard = vi.spyOn(Savepoints.prototype, "beforeRequest");
      onTestFinished(() => heard.mockRestore());
      const drained = drain();
      draining.open();
      for await (const { type, tool } of following) if (type === "ToolCallCompleted" && tool.result === "quick") break;
      await eventually(() => expect(heard).toHaveBeenCalled());
      process.kill(markedProcesses(`sleep\0${mark}`)[0].pid);
      await drained;
    });
    expect(await agent.session("s1").read("slow.txt").text()).toBe("whole\n");
  });

  test("hands a workflow over together with the turn that it waits for", ALL_ONLY, async () => {
    const sandbox = localSandbox();
    let drained: Promise<void>;
    const drain = () => {
      drained = leaving.service.drain();
    };
    const { script, paid } = steps(4, { 2: drain });
    const model = await startModel(script);
    const build = () => flow([{ name: "code", run: harnessAgent("codex", { model, sandbox }) }]);
    const workflow = build();
    const leaving = await serving(workflow, { stopTimeoutSeconds: 600 });
    const run = await workflow.submit("Work");
    await eventually(() => expect(drained).toBeDefined());
    await drained;
    expect(paid).toEqual([1, 2]);
    const next = await serving(build(), { schema: leaving.db.schema });
    const { attempts, children } = completed(await next.rested(run));
    expect([attempts, children[0].attempts, paid]).toEqual([1, 1, upTo(4)]);
  });
});

describeDocker("a long turn", () => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test(
      "outlasts outages, deploys and losses, and pays twice only for what came after a savepoint",
      ALL_ONLY,
      async () => {
        const [overloaded, broken] = [
          () => ({ error: "overloaded", headers: { "retry-after-ms": "50" } }),
          () => ({ status: 500 }),
        ];
        const mishaps = ({ add, terminate, kill, removeComputer }) => ({
          2: upTo(6).map(() => overloaded),
          5: async () => void (await add().then(terminate)),
          8: kill,
          11: removeComputer,
          14: broken,
          // The only server, started again once it has gone.
          18: async () => void (await terminate()).exited.then(add),
          20: kill,
          22: removeComputer,
        });
        const coder = { savepointSeconds: 600 };
        const { agent, submit, follow, paid, requestsFor } = await fleet(kind, { count: 30, mishaps }, { coder });
        const run = await submit();
        const events = await follow(run);
        const ended = completed(await agent.getRun(run.runId));
        expect(await stepsIn(agent)).toEqual(upTo(30));
        // The only savepoints are the two handovers', after steps 5 and 18.
        expect(paidTwice(paid)).toEqual([6, 7, 6, 7, 8, 9, 10, 19, 19, 20, 21]);
        expect([requestsFor(5).length, requestsFor(18).length, ended.attempts]).toEqual([1, 1, 5]);
        const losses = ["lease_lost", "computer_lost"];
        expect(ofType(events, "RunResumed").map(({ error }) => error?.code)).toEqual([
          undefined,
          ...losses,
          undefined,
          ...losses,
        ]);
        expect(ofType(events, "ModelRetrying").map(({ retry }) => retry)).toEqual([...upTo(6), 1]);
        const text = [...upTo(30).map((step) => `Step ${step}.`), "All done."].join("\n\n");
        expect(readerOf(events)).toEqual({ text, calls: ended.tools });
      },
    );

    test("has a call that outlasts a deploy cut, saved and reported", ALL_ONLY, async () => {
      const mark = sleepMark();
      const mishaps = () => ({ 2: () => ({ shell: `echo half > half.txt; sleep ${mark}` }) });
      const queue = { stopTimeoutSeconds: 0.5 };
      const { agent, submit, follow, terminate, add, requestsFor } = await fleet(
        kind,
        { count: 2, mishaps },
        { queue },
      );
      const run = await submit();
      await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
      expect(await (await terminate()).exited).toMatchObject({ code: 0 });
      expect([markedProcesses(mark), (await agent.getRun(run.runId)).status]).toEqual([[], "PENDING"]);
      await add();
      await follow(run);
      const { attempts, tools } = completed(await agent.getRun(run.runId));
      expect([attempts, tools.map(({ isError }) => isError)]).toEqual([1, [false, true, false]]);
      expect(await agent.session("s1").read("half.txt").text()).toBe("half\n");
      expect(requestsFor(2)[1].toolResults.at(-1)).toMatch(/outcome is unknown|aborted/);
    });

    test("keeps every step through stops, memory kills and failures, and pays for none twice", ALL_ONLY, async () => {
      const stop = async () => {
        const [{ id }] = await db.sql("SELECT id FROM runs WHERE finished_at IS NULL");
        void agent.interrupt(id);
        return HANG;
      };
      const greedy = (step) => () => ({ shell: stepCommand(step, "tail /dev/zero; ") });
      const noQuota = () => ({ error: "quota" });
      const fill = (step) => () => ({ shell: `${stepCommand(step)}; cat /dev/zero > filler` });
      const model = steps(
        30,
        {
          4: stop,
          8: stop,
          12: noQuota,
          16: fill(16),
          17: [() => ({ text: "Finished." }), () => ({ shell: stepCommand(17, "rm filler; ") })],
          22: greedy(22),
          26: greedy(26),
        },
        PACE,
      );
      const sandbox = dockerSandbox({ memoryBytes: 768 * MiB, workspaceBytes: 16 * MiB });
      const { agent, db, run, recoveryPoint } = await sandboxed(kind, sandbox, { script: model.script });
      for (const done of [3, 7]) {
        expect(await run("Work")).toMatchObject({ status: "COMPLETED", stopReason: "interrupted" });
        expect(await stepsIn(agent)).toEqual(upTo(done));
      }
      const before = await recoveryPoint();
      let latest = await run("Work");
      for (const [code, done] of [
        ["model_quota_exhausted", 11],
        ["workspace_full", 16],
      ]) {
        expect([latest.error.code, await stepsIn(agent, latest.runId), await recoveryPoint()]).toEqual([
          code,
          upTo(done),
          before,
        ]);
        latest = await agent.retry(latest.runId);
      }
      expect(completed(latest).metadata.warnings).toEqual([expect.stringContaining("ran out of memory")]);
      expect([await stepsIn(agent), model.paid]).toEqual([upTo(30), upTo(30)]);
    });

    test("that runs out of time leaves its steps as a draft", ALL_ONLY, async () => {
      const asked = gate();
      const { script } = steps(3, { 3: () => asked.open() ?? HANG });
      const { agent, db, run } = await sandboxed(kind, dockerSandbox(), { script, savepointSeconds: 0 });
      const running = run("Work");
      await asked.opened;
      await eventually(async () => expect(await savedCalls(db)).toBe(2));
      // As if its hour had gone by. The time that a turn has used goes with it to its next computer.
      await db.sql("UPDATE runs SET worked_ms = 3600000");
      for (const { id } of await dockerSandbox().list((await db.open()).namespace)) await dockerSandbox().destroy(id);
      const { error, runId } = await running;
      expect([error.code, await stepsIn(agent, runId)]).toEqual(["turn_timeout", [1, 2]]);
      completed(await agent.retry(runId));
      expect(await stepsIn(agent)).toEqual(upTo(3));
    });
  });
});
