import { once } from "node:events";
import type { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { completed, eventually, gate, untilAborted } from "./support/agents.js";
import { approveAll, notingTool } from "./support/providers.js";
import { ending, line, PLAIN_CAPTURE, withScriptedGuest } from "./support/scripted-guest.js";

const callOf = (id, n = 1, name = "deploy") => ({ id, name, args: { n } });
const deferring =
  (call, claimed = call) =>
  async ({ ask }) => {
    await ask("decide", call);
    return line(ending({ deferred: claimed }));
  };

test("whatever a guest replays or changes, an approval lets exactly the approved call run, once", async () => {
  const made = [];
  const tools = ["deploy", "drop"].map((name) => notingTool(name, made, { requireApproval: true }));
  const { agent, guest, runWith } = await withScriptedGuest({ tools });
  const calls = fc.tuple(fc.constantFrom("a", "b"), fc.constantFrom(1, 2), fc.constantFrom("deploy", "drop"));
  const questions = fc.array(fc.tuple(fc.constantFrom("decide", "callTool"), calls), { minLength: 10, maxLength: 30 });
  await fc.assert(
    fc.asyncProperty(questions, fc.boolean(), async (asked, approved) => {
      made.length = 0;
      const { runId } = await runWith({ turn: deferring(callOf("a")) });
      guest.routes.turn = async ({ ask }) => {
        await Promise.all(asked.map(([type, call]) => ask(type, callOf(...call))));
        await ask("callTool", callOf("a"));
        return line(ending());
      };
      completed(await agent.continue(runId, [{ callId: "a", approved }]));
      expect(made).toEqual(approved ? ["deploy 1"] : []);
    }),
    { seed: 1, numRuns: 12 },
  );
});

test("a retry is told what an approved call gave, and does not make it again", async () => {
  const [made, told] = [[], []];
  const tools = [notingTool("deploy", made, { requireApproval: true })];
  const { agent, guest, runWith } = await withScriptedGuest({ tools, queue: { maxAttempts: 2, retryDelaySeconds: 0 } });
  const paused = await runWith({ turn: deferring(callOf("a")) });
  guest.routes.turn = async ({ ask, channel }) => {
    if (told.push(await ask("callTool", callOf("a"))) > 1) return line(ending());
    channel.trailer = Buffer.from(JSON.stringify({ failure: { code: "model_unavailable", message: "" } }));
  };
  completed(await agent.continue(paused.runId, approveAll(paused)));
  expect([made, told.map(({ result }) => result)]).toEqual([["deploy 1"], ["deploy did 1", "deploy did 1"]]);
});

test("a guest that fails its turn cannot have an approved call made again, under any id", async () => {
  const made = [];
  const tools = [notingTool("deploy", made, { requireApproval: true })];
  const { agent, guest, runWith } = await withScriptedGuest({ tools, queue: { maxAttempts: 2, retryDelaySeconds: 0 } });
  const paused = await runWith({ turn: deferring(callOf("a")) });
  let attempts = 0;
  guest.routes.turn = async ({ ask, channel }) => {
    for (const id of ["b", "a", "a"]) await ask("callTool", callOf(id));
    if (++attempts > 1) return line(ending());
    channel.trailer = Buffer.from(JSON.stringify({ failure: { code: "model_unavailable", message: "" } }));
  };
  completed(await agent.continue(paused.runId, approveAll(paused)));
  expect([made, attempts]).toEqual([["deploy 1"], 2]);
});

test("arguments that are bad when the approval is considered, and good a moment later, do not run unasked", async () => {
  const made = [];
  let checks = 0;
  const inputSchema = z.object({ n: z.number().refine(async () => checks++ > 0) });
  const tools = [notingTool("deploy", made, { requireApproval: true, inputSchema })];
  const { runWith } = await withScriptedGuest({ tools });
  const turn = async ({ ask }) => line(ending({ content: (await ask("callTool", callOf("a"))).result }));
  expect([(await runWith({ turn })).content, made]).toEqual([expect.stringContaining("Make the call again"), []]);
});

test("a guest can pause only at the very call that it was told to", async () => {
  const { runWith, db } = await withScriptedGuest({ requireApproval: ["deploy"] });
  for (const turn of [
    () => line(ending({ deferred: callOf("a") })),
    deferring(callOf("a", 1, "harmless")),
    deferring(callOf("a"), callOf("a", 2)),
    deferring(callOf("a"), callOf("b")),
  ]) {
    expect((await runWith({ turn })).error?.code).toBe("guest_misbehaved");
  }
  expect(await db.sql("SELECT FROM checkpoints")).toEqual([]);
  expect((await runWith({ turn: deferring(callOf("a")) })).pendingApprovals).toEqual([callOf("a")]);
});

test("a flood of questions fails the turn, even if the guest hangs up on each, and its calls are aborted", async () => {
  const signals = [];
  const execute = (_, { signal }) => signals.push(signal) && untilAborted(signal);
  const { runWith, turn } = await withScriptedGuest({ tools: [notingTool("deploy", [], { readOnly: true, execute })] });
  const hangingUp = async ({ open, channel }) => {
    for (let n = 0; n < 1000 && !channel.destroyed; n++) {
      const question = open().end(line({ type: "callTool", call: callOf(`${n}`) }));
      while (signals.length === n && !channel.destroyed) await setImmediate();
      question.destroy();
    }
    return line(ending());
  };
  expect((await runWith({ turn: hangingUp })).error?.message).toMatch(/128 questions at once/);
  expect(signals.map(({ aborted }) => aborted)).toEqual(Array(128).fill(true));

  const saying =
    (...texts) =>
    ({ open }) =>
      new Promise(() => texts.map((text) => open().write(text)));
  for (const [words, routes] of [
    [/too much at once/, saying(...Array(20).fill("x".repeat(1 << 20)))],
    [/asked for steers again/, saying(...Array(5).fill(line({ type: "steers", after: 0, closing: false })))],
    [/not JSON/, saying("hello\n")],
    [/malformed/, saying(line({ type: "constructor", call: callOf("a") }))],
  ]) {
    const error = { code: "guest_misbehaved", message: expect.stringMatching(words) };
    expect((await runWith({ turn: routes })).error).toEqual(error);
  }
  await turn("go", { sessionId: "s2" });
});

test("no call is made once the turn is over, though its question began or its rule was asked before", async () => {
  const [made, asked, ruled] = [[], gate(), gate()];
  const requireApproval = async ({ id }) => {
    if (id === "slow") asked.open();
    return id === "slow" && ruled.opened;
  };
  const { runWith } = await withScriptedGuest({
    requireApproval,
    tools: [notingTool("deploy", made, { readOnly: true })],
  });
  const late = line({ type: "callTool", call: callOf("late") });
  let begun: Duplex;
  const turn = async ({ open, ask }) => {
    begun = open().resume();
    begun.write(late.slice(0, 10));
    ask("callTool", callOf("slow")).catch(() => {});
    await asked.opened;
    return line(ending());
  };
  const capture = async () => {
    if (!begun.destroyed) await once(begun.end(late.slice(10)), "close");
    return PLAIN_CAPTURE;
  };
  completed(await runWith({ turn, capture }));
  ruled.open(false);
  completed(await runWith({ turn: ({ ask }) => ask("callTool", callOf("next", 2)).then(() => line(ending())) }));
  expect(made).toEqual(["deploy 2"]);
});

test("a live harness that ends its turn at an open question gets no call, and no later answer makes it", async () => {
  const made = [];
  const { agent, db, runWith } = await withScriptedGuest(
    { tools: [notingTool("deploy", made, { requireApproval: true })] },
    "codex",
  );
  const turn = async ({ ask }) => {
    ask("callTool", callOf("a")).catch(() => {});
    await eventually(async () => expect(await db.sql("SELECT FROM runs WHERE status = 'PAUSED'")).toHaveLength(1));
    return line(ending({ deferred: callOf("a") }));
  };
  const { runId } = await runWith({ turn });
  await eventually(async () => expect((await agent.getRun(runId)).error?.code).toBe("guest_misbehaved"));
  await expect(agent.continue(runId, [{ callId: "a", approved: true }])).rejects.toMatchObject({ code: "run_busy" });
  expect(made).toEqual([]);
});
