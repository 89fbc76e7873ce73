import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { ByteBudget, backgroundHolder } from "./byte-budget.js";

const TIMES = { stalledMs: 20, dropMs: 1000, waitMs: 60_000 };
const newBudget = (times = {}) => new ByteBudget(() => 120, 1 / 2, { ...TIMES, ...times });
const holder = (user, more = {}) => ({ user, stalledMs: 0, refusable: true, drop() {}, ...more });
const isWaiting = (holding) => Promise.race([holding.then(() => false), setImmediate(true)]);

test("a user who has their share waits, while another is let in", async () => {
  const budget = newBudget();
  const release = await budget.hold(holder("ada"), 40);
  const second = budget.hold(holder("ada"), 40);
  expect([await isWaiting(second), await isWaiting(budget.hold(holder("bob"), 40))]).toEqual([true, false]);
  release();
  expect(await isWaiting(second)).toBe(false);
});

test("holds that are larger than the share go one at a time, and small ones pass them", async () => {
  const budget = newBudget();
  await budget.hold(holder("ada"), 5000);
  const waiting = holder("ada");
  const large = budget.hold(waiting, 5000);
  expect([await isWaiting(large), await isWaiting(budget.hold(holder("ada"), 20))]).toEqual([true, false]);
  budget.withdraw(waiting, () => new Error("It left"));
  await expect(large).rejects.toThrow("It left");
});

test("what a user needs beyond the largest hold is borrowed, and given back with it", async () => {
  const [turns, requests] = [newBudget(), newBudget()];
  turns.lender = requests;
  const whole = (user, bytes, signal = new AbortController().signal) =>
    turns.holdWhole(backgroundHolder(user), bytes, signal);
  const endRequest = await requests.hold(holder("ada"), 40);
  (await whole("ada", 40))();
  (await whole(undefined, 5000))();

  const stop = new AbortController();
  const givenUp = whole("ada", 70, stop.signal);
  expect(await isWaiting(givenUp)).toBe(true);
  stop.abort(new Error("It was cancelled"));
  await expect(givenUp).rejects.toThrow("It was cancelled");

  const turn = whole("ada", 70);
  endRequest();
  const endTurn = await turn;
  const [adas, bobs] = ["ada", "bob"].map((user) => requests.hold(holder(user), 40));
  expect([await isWaiting(adas), await isWaiting(bobs)]).toEqual([true, false]);
  endTurn();
  expect(await isWaiting(adas)).toBe(false);
});

test("a user whose share is taken by their own slow clients is refused without the long wait", async () => {
  const budget = newBudget();
  await budget.hold(holder("ada", { stalledMs: 500 }), 40);
  await expect(budget.hold(holder("ada"), 40)).rejects.toMatchObject({ code: "server_busy" });
});

test("of clients that have long been silent, only as many are dropped as make room", async () => {
  const [budget, dropped] = [newBudget(), []];
  for (const user of ["ada", "bob", "cy"]) {
    const drop = () => {
      dropped.push(user);
      release();
    };
    const release = await budget.hold(holder(user, { stalledMs: 1000, drop }), 40);
  }
  await budget.hold(holder("dee"), 40);
  expect(dropped).toEqual(["ada"]);
});

test("holders that each wait for the other's room do not wait for ever", async () => {
  const budget = newBudget();
  const both = [holder("ada"), holder("ada")];
  const firsts = await Promise.all(both.map((each) => budget.hold(each, 30)));
  const done = both.map(async (each, at) => {
    for (const release of [await budget.hold(each, 30), firsts[at]]) release();
    return at;
  });
  expect(await Promise.all(done)).toEqual([0, 1]);
});

test("a request is refused after the longest wait, and a turn only by its signal", async () => {
  const budget = newBudget({ waitMs: 30 });
  await budget.hold(holder("ada"), 40);
  const stop = new AbortController();
  const turn = budget.holdFor(backgroundHolder("ada"), 40, stop.signal);
  await expect(budget.hold(holder("ada"), 40)).rejects.toMatchObject({ code: "server_busy" });
  stop.abort(new Error("Cancelled"));
  await expect(turn).rejects.toThrow("Cancelled");
});

test("of holders that keep asking for more, one alone passes the limit", async () => {
  const budget = newBudget();
  const all = [holder("ada"), holder("ada"), holder("ada")];
  const firsts = await Promise.all(all.map((each) => budget.hold(each, 20)));
  const order = [];
  const done = all.map(async (each, at) => {
    const held = [firsts[at]];
    while (held.length < 4) {
      held.push(await budget.hold(each, 10));
      order.push(at);
    }
    for (const release of held) release();
  });
  await Promise.all(done);
  expect(order.slice(0, 3)).toEqual([0, 0, 0]);
});

test("the children of a holder that has the whole share go one at a time", async () => {
  const budget = newBudget();
  const parent = backgroundHolder("ada");
  await Promise.all([budget.hold(parent, 30), budget.hold(parent, 30)]);
  const [first, second] = [1, 2].map(() => budget.hold(backgroundHolder("ada", { parent }), 10));
  const release = await first;
  expect(await isWaiting(second)).toBe(true);
  release();
  await second;
});
