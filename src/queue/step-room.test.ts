import { expect, test } from "vitest";
import { completed, functionAgent, gate, newDb } from "../../test/support/agents.js";
import { flow } from "../../test/support/children.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { ByteBudget, backgroundHolder } from "../core/byte-budget.js";
import { StepRoom } from "./step-room.js";

const MIB = 2 ** 20;

test("a user's second workflow with large results waits for the first, and small ones and other users' do not", async () => {
  const budget = new ByteBudget(() => 128 * MIB, 1 / 2);
  const roomOf = (user) =>
    new StepRoom({
      journal: { size: async () => 0 },
      signal: new AbortController().signal,
      memory: { keep: (bytes, signal) => budget.holdFor(backgroundHolder(user), bytes, signal) },
    });
  const first = roomOf("ada");
  for (let n = 0; n < 2; n++) expect(await first.take(16 * MIB)).toBeUndefined();
  const order = [];
  const second = roomOf("ada")
    .take(16 * MIB)
    .then((refusal) => order.push(refusal ?? "second"));
  expect([await roomOf("ada").take(MIB), await roomOf("bob").take(16 * MIB)]).toEqual([undefined, undefined]);
  await new Promise(setImmediate);
  order.push("released");
  first.release();
  await second;
  expect(order).toEqual(["released", "second"]);
});

/** With `QUEUE`, the first takes two thirds of a user's share, and the second as much again. */
const large = (name, before = () => {}) => ({
  name,
  run: async (context) => {
    await before(context);
    return "x".repeat(1.5 * MIB);
  },
});
const QUEUE = { turnMemoryBytes: MIB };
const ADA = { userId: "ada" };

test("workflows that each have some room and need more all complete", ALL_ONLY, async () => {
  const [both, began] = [gate(), new Set()];
  const meet = ({ runId }) => (began.add(runId).size < 2 ? both.opened : both.open());
  const first = { name: "a", run: () => "x".repeat(1.1 * MIB) };
  const workflow = flow([first, large("b", meet), large("c")], { db: newDb({ queue: QUEUE }) });
  const runs = await Promise.all([workflow.run("one", ADA), workflow.run("two", ADA)]);
  expect(runs.map(({ status }) => status)).toEqual(["COMPLETED", "COMPLETED"]);
});

test("a workflow's nested steps get room, although it has all of it", async () => {
  const agent = functionAgent({}, async ({ attempt }) => {
    (await attempt.memory.hold(MIB))();
    return { content: "done" };
  });
  const inner = flow([large("b"), { name: "agent", run: agent, input: "go" }], { id: "inner" });
  const outer = flow([large("a"), { name: "inner", run: inner, input: "go" }], { db: newDb({ queue: QUEUE }) });
  expect(completed(await outer.run("go", ADA)).content).toBe("done");
});

test(
  "a workflow that waits for room does not keep the last slot from the child of the one that has the room",
  ALL_ONLY,
  async () => {
    const db = newDb({ queue: { ...QUEUE, maxRunningPerUser: 1 } });
    const [inChild, second] = [gate(), gate()];
    const pause = functionAgent({}, async ({ attempt }) => {
      inChild.open();
      await attempt.slot.lend(() => second.opened);
      return { content: "go" };
    });
    const steps = [large("a"), ...["b", "c"].map((name) => ({ name, run: pause, input: "go" }))];
    const holding = flow(steps, { db }).run("go", ADA);
    await inChild.opened;
    const waiting = flow([large("a", second.open)], { db, id: "other" }).run("go", ADA);
    expect((await Promise.all([holding, waiting])).map(({ status }) => status)).toEqual(["COMPLETED", "COMPLETED"]);
  },
);
