import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { leaseLost } from "../src/queue/lease.js";
import { tool } from "../src/tools/index.js";
import { completed, eventually, gate, HARNESSES, sandboxed } from "./support/agents.js";
import {
  describeAgentCore,
  describeDocker,
  describeLocal,
  dockerSandbox,
  localSandbox,
  markedProcesses,
} from "./support/sandboxes.js";
import { promptOf, readerOf, savedCalls, sleepMark, stepCommand, steps, stepsIn, upTo } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const WITH_EVENTS = { storeEvents: true, eventsToSkip: [] };
const HANG = { hang: true };

/** `at` is given the means to lose the computer, at once or as soon as a savepoint holds so many calls. */
async function stepping(kind, sandbox, count, at, options = {}) {
  const lose = async (calls?) => {
    if (calls !== undefined) await eventually(async () => expect(await savedCalls(session.db)).toBe(calls));
    for (const { id } of await session.computers()) await sandbox.destroy(id);
    return HANG;
  };
  const model = steps(count, at(lose));
  const session = await sandboxed(kind, sandbox, { script: model.script, ...WITH_EVENTS, ...options });
  return { ...session, ...model, lose };
}

/** It comes before the prompt of a turn that starts again, so it is not among a request's `notes`. */
const lastNote = ({ raw }) => JSON.parse(raw.match(/"<turn_note>.*?<\/turn_note>(\\n)?"/g).at(-1));

const resumesOf = ({ events }) => events.filter(({ type }) => type === "RunResumed");

async function goesOnAfterLosses(kind, sandbox) {
  const at = (lose) => Object.fromEntries([2, 3, 4, 5].map((step) => [step, () => lose(step - 1)]));
  const { turn, agent, paid, requestsFor, db } = await stepping(kind, sandbox, 5, at, { savepointSeconds: 0 });
  const run = await turn("Work");
  expect([await stepsIn(agent), paid]).toEqual([upTo(5), upTo(5)]);
  expect(run).toMatchObject({ content: "All done.", attempts: 5, changedFiles: [{ path: "steps.txt" }] });
  expect(readerOf(run.events).calls).toEqual(run.tools);
  for (const step of [2, 5]) {
    const [before, after] = requestsFor(step).map(promptOf);
    expect(after.slice(0, before.length)).toEqual(before);
  }
  expect(await db.sql("SELECT kind FROM checkpoints")).toEqual([{ kind: "turn" }]);
}

describeDocker("a lost computer [docker]", () => {
  test.for(HARNESSES)(
    "%s goes on from its savepoint with its prompt unchanged, however often it is lost after progress",
    onceOn("claude"),
    (kind) => goesOnAfterLosses(kind, dockerSandbox()),
  );
});

describeDocker("with an open network", () => {
  test.for(HARNESSES)("every step of %s is saved, and the one that was lost is told", ALL_ONLY, async (kind) => {
    const mark = sleepMark();
    const at = () => ({ 3: () => ({ shell: `sleep ${mark}` }) });
    const sandbox = dockerSandbox({ network: "isolated" });
    const { turn, lose, paid, requestsFor } = await stepping(kind, sandbox, 3, at, { savepointSeconds: 600 });
    const running = turn("Work");
    await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
    await lose();
    await running;
    expect(paid).toEqual([1, 2, 3, 3]);
    expect(
      lastNote(requestsFor(3)[1])
        .split("\n")
        .filter((line) => line.startsWith("- ")),
    ).toEqual([expect.stringContaining(mark)]);
  });
});

describeAgentCore("a lost computer", (makeSandbox) => {
  test("a turn goes on from its savepoint", ALL_ONLY, () => goesOnAfterLosses("codex", makeSandbox()));
});

describeLocal("savepoints [local]", () => {
  async function site() {
    const hits = [];
    const server = createServer((request, reply) => reply.end(`${hits.push(request.url)}\n`));
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const host = `127.0.0.1:${server.address().port}`;
    return { hits, allow: [host], call: (path) => `curl -s --noproxy '' -x "$HTTP_PROXY" http://${host}${path}; ` };
  }

  test("a savepoint is not committed once the lease has lapsed, since its events were dropped", ALL_ONLY, async () => {
    // As after an outage of the database: the lease has lapsed by this process's clock, and the fence still holds.
    const first = {};
    const lapse = async () => {
      const [{ id }] = await db.sql("SELECT id FROM runs");
      first.attempt = (await db.queue()).worker.attemptAt(id);
      first.steps = vi.spyOn(first.attempt.report.steps, "run").mock.results;
      vi.spyOn(first.attempt.lease, "held", "get").mockReturnValue(false);
    };
    const giveUp = async () => {
      first.savepoint = await first.steps[0].value.catch((error) => error);
      first.attempt.abort(leaseLost());
      return HANG;
    };
    const at = () => ({ 1: lapse, 2: giveUp });
    const { turn, db } = await stepping("codex", localSandbox(), 2, at, { savepointSeconds: 0 });
    const run = await turn("Work");
    expect(first.savepoint).toMatchObject({ code: "lease_lost" });
    expect(readerOf(run.events).calls).toEqual(run.tools);
  });

  describe.each(HARNESSES)("with %s", (kind) => {
    test("the events say which steps since the savepoint no longer hold", onceOn("codex"), async () => {
      const { hits, allow, call } = await site();
      const at = (lose) => ({ 2: () => ({ shell: stepCommand(2, call("/push")) }), 5: () => lose(2) });
      const options = { savepointSeconds: 600 };
      const { turn, agent, paid } = await stepping(kind, localSandbox({ network: { allow } }), 5, at, options);
      const run = await turn("Work");
      // The step that got out was saved at once, and so is not repeated.
      expect([await stepsIn(agent), paid, hits]).toEqual([upTo(5), [1, 2, 3, 4, 3, 4, 5], ["/push"]]);
      const [resumed] = resumesOf(run);
      const since = run.events.slice(resumed.voidFrom, resumed.index).filter(({ type }) => type === "ToolCallStarted");
      expect(since.map(({ tool }) => tool.id)).toEqual(resumed.voidToolCalls);
      expect([resumed.voidToolCalls.length, resumed.error.code]).toEqual([2, "computer_lost"]);
      const text = [...upTo(5).map((step) => `Step ${step}.`), "All done."].join("\n\n");
      expect(readerOf(run.events)).toEqual({ text, calls: run.tools });
    });

    test(
      "the model is told of a call that got out and was lost, and nothing repeats it",
      onceOn("claude"),
      async () => {
        const { hits, allow, call } = await site();
        const pushing = (path) => () => ({ shell: `${call(path)}sleep 600` });
        const at = () => ({ 1: pushing("/first"), 3: pushing("/third") });
        const session = await stepping(kind, localSandbox({ network: { allow } }), 3, at, { savepointSeconds: 0 });
        const running = session.turn("Work");
        for (const count of [1, 2]) {
          await eventually(() => expect(hits).toHaveLength(count));
          await session.lose();
        }
        await running;
        expect([await stepsIn(session.agent), hits]).toEqual([upTo(3), ["/first", "/third"]]);
        const [first, third] = [1, 3].map((step) => lastNote(session.requestsFor(step).at(-1)));
        expect(first).toMatch(/was lost[\s\S]*\/first.*may have run/);
        expect(third).toMatch(/background processes and subagents are gone[\s\S]*\/third.*may have run/);
        expect(third).not.toContain("/first");
      },
    );

    test("a host tool's recorded result is reused", onceOn("codex"), async () => {
      let charges = 0;
      const charge = tool({
        name: "charge",
        description: "Charges the card.",
        inputSchema: z.object({ cents: z.number() }),
        execute: () => `receipt ${++charges}`,
      });
      const name =
        kind === "claude" ? { tool: "mcp__turnhold__charge" } : { tool: "charge", namespace: "mcp__turnhold" };
      const call = { ...name, args: { cents: 5 } };
      let isLost = false;
      const script = ({ toolResults }) =>
        toolResults.length > 0
          ? { text: toolResults[0] }
          : { parallel: isLost ? [call] : [call, { shell: "sleep 600" }] };
      const sandbox = localSandbox();
      const { turn, db, computers, model } = await sandboxed(kind, sandbox, { script, tools: [charge] });
      const running = turn("Pay");
      await eventually(async () => expect(JSON.stringify(await db.sql("TABLE outside_calls"))).toContain("receipt 1"));
      isLost = true;
      for (const { id } of await computers()) await sandbox.destroy(id);
      expect([(await running).content, charges]).toEqual([expect.stringContaining("receipt 1"), 1]);
      expect(lastNote(model.requests[1])).toContain('it was made, and gave "receipt 1"');
    });

    test("a background process lives through a savepoint, and is named after a loss", ALL_ONLY, async () => {
      const server = "(setsid sh -c 'while read n < in; do echo $n > out; done' >/dev/null 2>&1 &)";
      const at = (lose) => ({
        1: () => ({ shell: stepCommand(1, `echo kept > /tmp/scratch; mkfifo in out; ${server}; `) }),
        2: () => ({ shell: stepCommand(2, "echo alive > in; cat out; ") }),
        3: [() => lose(2), () => ({ shell: stepCommand(3, "cat /tmp/scratch; ") })],
      });
      const { turn, requestsFor } = await stepping(kind, localSandbox(), 3, at, { savepointSeconds: 0 });
      const { tools } = await turn("Work");
      expect(tools.map(({ result }) => result.split("\n")[0])).toEqual(["step 1 done", "alive", "kept"]);
      expect(requestsFor(3)[1].notes[0]).toMatch(/were cut off.*\n.*while read n/);
    });

    test("a subagent's steps are saved, and its parent is told that it was cut", ALL_ONLY, async () => {
      const [lost, sandbox] = [gate(), localSandbox()];
      const sub = steps(3, { 3: () => lost.open() ?? HANG });
      const spawn =
        kind === "claude"
          ? { tool: "Agent", args: { description: "count up", prompt: "Count", subagent_type: "general-purpose" } }
          : { tool: "spawn_agent", namespace: "collaboration", args: { task_name: "count_up", message: "Count" } };
      const wait = { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 600_000 } };
      const script = (request) => {
        const { headers, notes, toolResults } = request;
        if (headers["x-claude-code-agent-id"] ?? headers["x-openai-subagent"]) return sub.script(request);
        const note = notes.find((each) => each.includes("new computer"));
        return note ? { text: note } : toolResults.length === 0 ? spawn : wait;
      };
      const { turn, agent, db, computers } = await sandboxed(kind, sandbox, { script, savepointSeconds: 0 });
      const running = turn("Delegate");
      await lost.opened;
      await eventually(async () =>
        expect(JSON.stringify(await db.sql("SELECT saved FROM runs"))).toContain("step 2 done"),
      );
      for (const { id } of await computers()) await sandbox.destroy(id);
      const run = await running;
      expect(run.content).toMatch(/were cut off.*\n.*agent.*count.up/);
      expect(await stepsIn(agent)).toEqual([1, 2]);
      expect(run.tools.filter(({ result }) => result === undefined)).toEqual([]);
    });
  });

  test("a short turn takes none", async () => {
    const { turn } = await stepping("claude", localSandbox(), 2, () => ({}));
    expect((await turn("Work")).metadata.timings).not.toHaveProperty("savepoint");
  });

  test("a turn that is lost four times at one step fails, and its savepoint is its draft", ALL_ONLY, async () => {
    const at = (lose) => ({ 2: upTo(4).map(() => () => lose(1)) });
    const { run, agent, recoveryPoint } = await stepping("codex", localSandbox(), 2, at, { savepointSeconds: 0 });
    const failed = await run("Work");
    expect(failed).toMatchObject({ status: "ERROR", error: { code: "computer_lost" }, attempts: 4 });
    expect([await stepsIn(agent, failed.runId), await recoveryPoint()]).toEqual([[1], null]);
  });

  test("one that is too large is left out with a warning, and the next is whole", ALL_ONLY, async () => {
    const at = (lose) => ({
      2: () => ({ shell: stepCommand(2, "head -c 9000000 /dev/urandom > big; ") }),
      3: () => ({ shell: stepCommand(3, "rm big; ") }),
      4: () => lose(3),
    });
    const options = { savepointSeconds: 0, checkpoints: { maxBytes: 8_000_000 } };
    const { turn, agent } = await stepping("claude", localSandbox(), 4, at, options);
    expect((await turn("Work")).metadata.warnings).toEqual([
      expect.stringMatching(/savepoint could not.*8000000 bytes/),
    ]);
    expect(await stepsIn(agent)).toEqual(upTo(4));
  });

  test("what an earlier one alone held is freed while the turn runs", ALL_ONLY, async () => {
    const rewrite = (step) => () => ({ shell: stepCommand(step, "head -c 3000000 /dev/urandom > big; ") });
    const freed = async () => {
      await eventually(async () => {
        expect(await savedCalls(db)).toBe(3);
        await new Checkpoints(await db.open()).collect(new AbortController().signal);
        expect((await db.sql("SELECT sum(size)::int FROM packs"))[0].sum).toBeLessThan(4_000_000);
      });
    };
    const at = () => ({ 1: rewrite(1), 2: rewrite(2), 3: rewrite(3), 4: freed });
    const { turn, db, agent, paid } = await stepping("codex", localSandbox(), 4, at, {
      savepointSeconds: 0,
      modelRetries: 0,
    });
    await turn("Work");
    expect([paid, (await agent.session("s1").read("big").bytes()).length]).toEqual([upTo(4), 3_000_000]);
  });

  describe("a Codex approval whose computer is lost", () => {
    const asksAtTwo = { requireApproval: ({ args }) => String(args.command).includes("echo 2") };
    async function lostPause(at = () => ({})) {
      const session = await stepping("codex", localSandbox(), 3, at, asksAtTwo);
      const paused = await session.run("Work");
      await session.lose();
      await eventually(async () => expect(await session.db.sql("SELECT owner FROM lanes")).toEqual([{ owner: null }]));
      expect(await session.agent.getRun(paused.runId)).toMatchObject({ status: "PAUSED" });
      const answer = ({ runId, pendingApprovals: [{ id }] }, more) =>
        session.agent.continue(runId, [{ callId: id, ...more }]);
      return { ...session, paused, answer };
    }

    test("still waits, and its answer applies to the same call made anew", async () => {
      const { paused, answer, agent, requestsFor } = await lostPause();
      const run = completed(await answer(paused, { approved: true }));
      expect(await stepsIn(agent)).toEqual(upTo(3));
      expect(requestsFor(2)[1].notes[0]).toContain("They approved it");
      expect(readerOf(run.events).calls).toEqual(run.tools);
    });

    test("does not approve a call with other arguments", ALL_ONLY, async () => {
      const { paused, answer } = await lostPause(() => ({ 2: [undefined, () => ({ shell: "echo 2 > other" })] }));
      const again = await answer(paused, { approved: true });
      expect(again).toMatchObject({ status: "PAUSED", pendingApprovals: [{ args: { command: "echo 2 > other" } }] });
    });

    test("is spent once its call has begun", ALL_ONLY, async () => {
      const slow = () => ({ shell: "echo 2; sleep 600" });
      const { paused, answer, db, lose } = await lostPause(() => ({ 2: [slow, slow, slow] }));
      const continued = answer(paused, { approved: true });
      await eventually(async () => expect(await db.sql("TABLE journal")).toHaveLength(1));
      await lose();
      expect((await continued).status).toBe("PAUSED");
    });
  });
});
