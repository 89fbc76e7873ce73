import { describe, expect, test } from "vitest";
import { collect, completed, newDb } from "../../test/support/agents.js";
import { forever, held, NO_POLL } from "../../test/support/served-agent.js";
import { commit } from "../turn/commit.js";
import { continueRun } from "./intervene.js";

describe("a component that is not an external agent", () => {
  const component = { type: "workflow", id: "w" };
  async function serving(execute, settings?) {
    const queue = await newDb({ queue: { ...NO_POLL, ...settings } }).queue();
    queue.worker.serve([
      { component, contained: false, policy: { strictPersistence: true, maxToolOutputBytes: 999 }, execute },
    ]);
    const submit = async (input, sessionId = "s", serial = false) =>
      (
        await queue.submit({
          runId: crypto.randomUUID(),
          sessionId,
          component,
          request: { input },
          serial,
          keepsEvents: false,
        })
      ).run;
    return { queue, submit };
  }
  const complete = (attempt) => commit(attempt, { result: { content: "" } }, {});
  const pausingOnce = (attempt) =>
    attempt.claim.request.input === "ask" && attempt.claim.attempt === 1
      ? commit(attempt, { pendingApprovals: [], saved: {} })
      : complete(attempt);

  test("runs side by side in one session with queuePerSession off, unless it says that it cannot", async () => {
    const { work, started } = held();
    const { submit } = await serving(
      (attempt) => work({ prompt: attempt.claim.request.input, signal: attempt.signal }),
      { queuePerSession: false },
    );
    const runs = [await submit("a"), await submit("b"), await submit("c", "t", true), await submit("d", "t", true)];
    await started("a", "b", "c");
    expect(runs.map(({ waitingOn }) => waitingOn)).toEqual([undefined, undefined, undefined, runs[2].runId]);
  });

  test("holds its session while paused, but no slot and no room in the queue, and keeps its place when continued", async () => {
    const { queue, submit } = await serving(pausingOnce, { maxConcurrency: 1, maxQueueDepth: 2 });
    const asking = await submit("ask");
    expect((await collect(queue.watch.follow(asking))).map(({ type }) => type)).toEqual(["RunStarted", "RunPaused"]);
    const backlog = [];
    for (let n = 0; n < 5; n++) backlog.push(await submit("later"));
    completed(await queue.watch.wait((await submit("elsewhere", "t")).runId, forever));
    expect(await queue.read(backlog[0].runId)).toMatchObject({ status: "PENDING", waitingOn: asking.runId });

    await continueRun(queue.db, asking.runId, []);
    const last = completed(await queue.watch.wait(backlog[4].runId, forever));
    expect(completed(await queue.read(asking.runId)).finishedAt <= last.startedAt).toBe(true);
    expect((await collect(queue.watch.follow(asking))).map(({ type }) => type)).toEqual([
      "RunStarted",
      "RunPaused",
      "RunContinued",
      "RunCompleted",
    ]);
    await expect(continueRun(queue.db, asking.runId, [])).rejects.toMatchObject({ code: "run_busy" });
  });

  test("is cancelled at once while paused, which frees its session", async () => {
    const { queue, submit } = await serving(pausingOnce);
    const [asking, next] = [await submit("ask"), await submit("next")];
    expect((await queue.watch.wait(asking.runId, forever)).status).toBe("PAUSED");
    await queue.requestCancel(asking.runId);
    expect(await queue.read(asking.runId)).toMatchObject({ status: "CANCELLED", cancellationStage: "PAUSED" });
    completed(await queue.watch.wait(next.runId, forever));
  });
});
