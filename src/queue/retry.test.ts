import { expect, test } from "vitest";
import { collect, functionAgent, newDb } from "../../test/support/agents.js";
import { modelError, replyFailed } from "../core/errors.js";
import { leaseLost } from "./lease.js";

test("the event of a retry gives the cause without the advice to repeat the turn, which the last failure keeps", async () => {
  const failures = [leaseLost(), replyFailed("cut"), modelError(500, "down"), leaseLost()];
  const db = newDb({ queue: { maxAttempts: failures.length, retryDelaySeconds: 0 } });
  const agent = functionAgent({ db }, () => Promise.reject(failures.shift()));
  expect((await collect(agent.stream("go"))).flatMap(({ error }) => error?.message ?? [])).toEqual([
    "The process that ran this turn was stopped, died or lost the database.",
    "The model failed in mid-reply (cut).",
    "The model API answered 500 (down).",
    leaseLost().message,
  ]);
});
