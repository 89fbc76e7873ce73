import { expect, onTestFinished, test } from "vitest";
import { WarmPool } from "./warm-pool.js";

test("a user's large workspaces push out only that user's older warm computers", () => {
  const retired = [];
  const pool = new WarmPool(({ sessionId }) => retired.push(sessionId));
  onTestFinished(pool.clear);
  const add = (sessionId, userId, entries) => {
    const computer = { sessionId, userId, checkpoint: { entries }, handle: { closed: new Promise(() => {}) } };
    pool.add(computer, 0, { warmSeconds: 300, warmMemoryShare: 0.5 });
  };
  for (const id of ["none-1", "none-2"]) add(id, undefined, 300_000);
  add("bob", "bob", 300_000);
  for (const id of ["ada-1", "ada-2", "ada-3"]) add(id, "ada", 150_000);
  expect(retired).toEqual(["ada-1"]);
  add("ada-4", "ada", 900_000);
  expect(retired.toSorted()).toEqual(["ada-1", "ada-2", "ada-3"]);
});
