import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { runnerOf } from "../src/agents/component.js";
import { submitSteer } from "../src/agents/steer.js";
import { Steering } from "../src/queue/steering.js";
import { tool } from "../src/tools/index.js";
import { SteerFeed } from "../src/turn/steer-feed.js";
import {
  collect,
  completed,
  eventually,
  functionAgent,
  gate,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
  untilAborted,
} from "./support/agents.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { savedCalls, steps, stepsIn } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const WORDS = "Use pnpm, not npm";
const HANG = { hang: true };
const timesIn = ({ raw }, words = WORDS) => raw.split(words).length - 1;
const openRun = async (db) => (await db.sql("SELECT id FROM runs WHERE finished_at IS NULL ORDER BY created_at"))[0].id;

/** A harness asks for further messages once it has those before. */
function untilHarnessHas() {
  const asked = vi.spyOn(SteerFeed.prototype, "steers");
  onTestFinished(() => asked.mockRestore());
  return async (after) => {
    await eventually(() => expect(asked).toHaveBeenCalledWith(expect.objectContaining({ after })));
    asked.mockClear();
  };
}

/** `at` is given the means to steer the open run from another replica. So is the tool `during`, which calls `whileInTool`. */
async function steered(kind, count, at, { sandbox = localSandbox(), whileInTool = undefined, ...options } = {}) {
  const has = untilHarnessHas();
  const receipts = [];
  const steer = async (message = WORDS, more?) => {
    receipts.push(await other.steer(await openRun(session.db), message, more));
    await has(receipts.length);
  };
  const during = tool({
    name: "during",
    description: "Waits.",
    inputSchema: z.object({}),
    readOnly: true,
    execute: () => whileInTool(steer).then(() => "step 1 done"),
  });
  const model = steps(count, at(steer));
  const session = await sandboxed(kind, sandbox, {
    script: model.script,
    tools: [during],
    storeEvents: true,
    savepointSeconds: 0,
    ...options,
  });
  const other = harnessAgent(kind, { model: session.model, db: newDb({ schema: session.db.schema }), sandbox });
  return { ...session, ...model, receipts };
}

describe.each(HARNESSES)("steering %s", (kind) => {
  describeLocal("[local]", () => {
    test(
      "during a call reaches the next request once, with its file, and is kept where it was read",
      onceOn("codex"),
      async () => {
        const files = [{ name: "notes.txt", content: "from the steer" }];
        const at = () => ({
          1: () => ({ tool: "during", args: {} }),
          2: () => ({ shell: "cat .turnhold/uploads/*/*2*.txt; echo step $((2)) done" }),
        });
        const { turn, agent, requestsFor, receipts } = await steered(kind, 2, at, {
          whileInTool: (steer) => steer(WORDS, { files }),
        });
        const run = await turn("Work", { files: [{ name: "notes.txt", content: "from the run" }] });
        const [{ steerId }] = receipts;
        expect(receipts).toEqual([{ steerId, runId: run.runId, sessionId: "s1", steered: true }]);
        expect([1, 2, 3].flatMap(requestsFor).map((request) => timesIn(request))).toEqual([0, 1, 1]);
        expect(requestsFor(2)[0].raw).toContain(`${steerId}/notes (2).txt`);
        expect(run.tools[1].result).toContain("from the steer");
        expect(run.steers).toMatchObject([
          { steerId, message: WORDS, afterCalls: 1, attachments: [{ name: "notes (2).txt" }] },
        ]);
        expect(run.events.slice(1, 5).map(({ type }) => type)).toEqual([
          "ToolCallStarted",
          "ToolCallCompleted",
          "RunSteered",
          "ToolCallStarted",
        ]);
        const sessionId = "fork";
        await agent.session("s1").fork({ sessionId });
        const [copy] = (await agent.listRuns(sessionId)).runs;
        expect(copy.steers).toEqual(run.steers);
        expect(await (await agent.getAttachment(copy.runId, "notes (2).txt")).text()).toBe("from the steer");
      },
    );

    test(
      "during the last request is answered in the same run, and the next turn has it once",
      onceOn("claude"),
      async () => {
        const at = (steer) => ({ 1: [() => steer(), () => ({ text: "Noted." })] });
        const { turn, model, db } = await steered(kind, 0, at);
        expect(await turn("Work")).toMatchObject({ content: "All done.\n\nNoted.", steers: [{ afterCalls: 0 }] });
        await turn("Next");
        expect(model.requests.map((request) => timesIn(request))).toEqual([0, 1, 1]);
        expect(await db.sql("SELECT FROM runs")).toHaveLength(2);
      },
    );

    test("before the run has begun is in its first request", ALL_ONLY, async () => {
      const { agent, model } = await sandboxed(kind, localSandbox());
      const { runId } = await agent.submit("Work");
      await agent.steer(runId, WORDS);
      await agent.steer(runId, "And be brief");
      await collect(agent.resume(runId));
      expect(model.requests.map((request) => [timesIn(request), timesIn(request, "And be brief")])).toEqual([[1, 1]]);
      expect(completed(await agent.getRun(runId)).steers).toMatchObject([{ afterCalls: 0 }, { afterCalls: 0 }]);
    });

    test("during a pause is read after the call", ALL_ONLY, async () => {
      const { agent, run, requestsFor } = await steered(kind, 3, () => ({}), {
        requireApproval: ({ args }) => String(args.command).includes("echo 1"),
      });
      const { runId, pendingApprovals } = await run("Work");
      expect(await agent.steer(runId, WORDS)).toMatchObject({ runId, steered: true });
      completed(await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]));
      expect(timesIn(requestsFor(4).at(-1))).toBe(1);
    });

    test("that an interrupt finds unread becomes the next run, and is seen once", onceOn("codex"), async () => {
      const whileInTool = async (steer) => {
        await steer();
        await session.agent.interrupt(await openRun(session.db));
      };
      const session = await steered(kind, 1, () => ({ 1: [() => ({ tool: "during", args: {} })] }), { whileInTool });
      const { turn, agent, model, receipts } = session;
      const run = await turn("Work");
      expect(run).toMatchObject({ stopReason: "interrupted", followedBy: receipts[0].steerId });
      await eventually(async () => completed(await agent.getRun(run.followedBy)));
      expect(model.requests.map((request) => timesIn(request))).toEqual([0, 1, 1]);
    });

    test("that a failure finds unread goes on from the draft", ALL_ONLY, async () => {
      const at = (steer) => ({ 2: () => steer().then(() => ({ error: "quota" })) });
      const { run, agent, model, paid } = await steered(kind, 2, at);
      const { status, followedBy } = await run("Work");
      await collect(agent.resume(followedBy));
      completed(await agent.getRun(followedBy));
      const last = model.requests.at(-1);
      expect([status, paid, await stepsIn(agent), timesIn(last), last.prompts[0]]).toEqual([
        "ERROR",
        [1, 2],
        [1, 2],
        1,
        "Work",
      ]);
    });

    test("that a failed run had read is in its retry once", ALL_ONLY, async () => {
      const at = () => ({ 1: () => ({ tool: "during", args: {} }), 3: () => ({ error: "quota" }) });
      const { run, agent, model } = await steered(kind, 3, at, { whileInTool: (steer) => steer() });
      const failed = await run("Work");
      expect(failed).toMatchObject({ status: "ERROR", steers: [{ afterCalls: 1 }] });
      completed(await agent.retry(failed.runId));
      expect(timesIn(model.requests.at(-1))).toBe(1);
    });
  });

  describeDocker("[docker]", () => {
    test.for([
      ["before", 3600],
      ["after", 0],
    ])("is seen once when the computer is lost %s a savepoint holds it", ALL_ONLY, async ([when, savepointSeconds]) => {
      const lose = async () => {
        if (when === "after") await eventually(async () => expect(await savedCalls(session.db)).toBe(1));
        for (const { id } of await session.computers()) await dockerSandbox().destroy(id);
        return HANG;
      };
      const at = () => ({ 1: [() => ({ tool: "during", args: {} })], 2: lose });
      const session = await steered(kind, 3, at, {
        sandbox: dockerSandbox(),
        savepointSeconds,
        whileInTool: (steer) => steer(),
      });
      const run = await session.turn("Work");
      expect(run).toMatchObject({ attempts: 2, steers: [{ message: WORDS, afterCalls: when === "after" ? 1 : 0 }] });
      expect(new Set(session.model.requests.slice(1).map((request) => timesIn(request)))).toEqual(new Set([1]));
      expect(run.events.filter(({ type }) => type === "RunSteered")).toHaveLength(when === "after" ? 1 : 2);
      expect(await stepsIn(session.agent)).toEqual(when === "after" ? [2, 3] : [1, 2, 3]);
    });
  });

  test("on the host is read too", ALL_ONLY, async () => {
    const has = untilHarnessHas();
    const db = newDb();
    const steer = async () => void (await agent.steer(await openRun(db), WORDS).then(() => has(1)));
    const model = await startModel(steps(0, { 1: [steer, () => ({ text: "Noted." })] }).script);
    const agent = harnessAgent(kind, {
      model,
      db,
      cwd: scratchDir(),
      env: scratchHome(),
      ...(kind === "codex" && { sandboxMode: "full-access" }),
    });
    expect(completed(await agent.run("Work")).steers).toMatchObject([{ afterCalls: 0 }]);
    expect(model.requests.map((request) => timesIn(request))).toEqual([0, 1]);
  });
});

describeLocal("a steer [local]", () => {
  test("that comes while the turn is being committed is the next run, as the answer says", async () => {
    const { agent, turn, db, model } = await sandboxed("codex", localSandbox());
    const late = gate();
    const { close } = Steering.prototype;
    const closing = vi.spyOn(Steering.prototype, "close").mockImplementationOnce(async function () {
      const unread = await close.call(this);
      late.open(await agent.steer(await openRun(db), WORDS));
      return unread;
    });
    onTestFinished(() => closing.mockRestore());
    const run = await turn("Work", { metadata: { tenant: "a" }, effort: "low" });
    const receipt = await late.opened;
    expect([receipt, run.steers]).toEqual([
      { steerId: receipt.runId, runId: receipt.runId, sessionId: "s1", steered: false },
      undefined,
    ]);
    await collect(agent.resume(receipt.runId));
    expect(await agent.getRun(receipt.runId)).toMatchObject({
      input: WORDS,
      sessionSeq: 2,
      metadata: { tenant: "a" },
      choices: { effort: "low" },
    });
    expect(model.requests.at(-1).prompts).toEqual(["Work", WORDS]);
  });

  test("is stored once for a key, and goes on to the next run with the others when its own is cancelled", async () => {
    const { agent } = await sandboxed("claude", localSandbox(), { queue: { leaseSeconds: 600 } });
    const { runId } = await agent.submit("Work", { sessionId: "s1", mode: "plan" });
    const odd = "First \0 \ud800";
    const send = () => agent.steer(runId, odd, { idempotencyKey: "k", files: [{ name: "a.txt", content: "A" }] });
    const [first, again] = await Promise.all([send(), send()]);
    const second = await agent.steer(runId, "Second", { files: [{ name: "b.txt", content: "B".repeat(2 ** 21) }] });
    expect(again).toEqual(first);
    await expect(agent.steer(runId, "Other", { idempotencyKey: "k" })).rejects.toMatchObject({
      code: "idempotency_conflict",
    });
    expect((await agent.getRun(runId)).steers.map(({ message }) => message)).toEqual([odd, "Second"]);
    const cancelled = await agent.cancel(runId);
    expect([cancelled.followedBy, cancelled.steers]).toEqual([first.steerId, undefined]);
    expect(await agent.getRun(first.steerId)).toMatchObject({
      status: "PENDING",
      input: odd,
      choices: { mode: "plan" },
      steers: [{ steerId: second.steerId }],
    });
    const sizes = await Promise.all(
      ["a.txt", "b.txt"].map(async (name) => (await agent.getAttachment(first.steerId, name)).size),
    );
    expect(sizes).toEqual([1, 2 ** 21]);
    expect(await send()).toEqual({ ...first, runId: first.steerId, steered: false });
  });

  test("that comes too late over HTTP keeps only the choices that its sender could make", async () => {
    const { agent } = await sandboxed("claude", localSandbox(), { choices: { effort: ["low"] } });
    const { runId } = await agent.submit("Work", { model: "dear", effort: "low", instructions: "Mine", mode: "plan" });
    await agent.cancel(runId);
    const receipt = await submitSteer(runnerOf(agent), runId, WORDS, {}, true);
    expect((await agent.getRun(receipt.runId)).choices).toEqual({ effort: "low", mode: "plan" });
  });

  test("past the hundredth becomes a run", ALL_ONLY, async () => {
    const { agent } = await sandboxed("claude", localSandbox(), { queue: { leaseSeconds: 600 } });
    const { runId } = await agent.submit("Work");
    const receipts = await Promise.all(Array.from({ length: 101 }, (_, at) => agent.steer(runId, `Message ${at}`)));
    expect(receipts.map(({ steered }) => steered)).toEqual([...Array(100).fill(true), false]);
  });
});

describe("a steer for an agent that reads none", () => {
  test("is the next run, which this process runs if no server takes it", async () => {
    const started = gate();
    const agent = functionAgent(
      { db: newDb({ queue: { leaseSeconds: 1, pollSeconds: 0.1 } }) },
      async ({ prompt, runId, signal }) => {
        started.open(runId);
        return prompt === "Work" ? untilAborted(signal) : { content: prompt };
      },
    );
    const running = agent.run("Work");
    const receipt = await agent.steer(await started.opened, WORDS);
    await agent.cancel(await started.opened);
    expect([receipt.steered, (await running).steers]).toEqual([false, undefined]);
    await eventually(async () => expect(await agent.getRun(receipt.runId)).toMatchObject({ content: WORDS }));
  });

  test.for([
    [" ", {}, "invalid_request"],
    [WORDS, { sessionId: "other" }, "invalid_request"],
    [WORDS, { files: ["/etc/passwd"] }, "invalid_request"],
  ])("is refused for %j with %j, and nothing is stored", async ([message, options, code]) => {
    const db = newDb();
    const agent = functionAgent({ db }, async () => ({ content: "" }));
    const { runId } = await agent.run("Work");
    await expect(agent.steer(runId, message, options)).rejects.toMatchObject({ code });
    await expect(functionAgent({ db, id: "other" }, () => {}).steer(runId, WORDS)).rejects.toMatchObject({
      code: "run_not_found",
    });
    expect(await db.sql("SELECT FROM runs")).toHaveLength(1);
  });
});
