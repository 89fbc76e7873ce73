import { describe, expect, test } from "vitest";
import { z } from "zod";
import { Workflow } from "../src/index.js";
import { collect, eventually, gate, HARNESSES, harnessAgent, newDb, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox, markedProcesses } from "./support/sandboxes.js";
import { sleepMark, steps, stepsIn } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const INTERRUPTED = { status: "COMPLETED", stopReason: "interrupted" };

async function stepping(kind, at, options = {}) {
  const model = steps(3, at);
  const script = (request) => (request.prompt === "Work" ? model.script(request) : undefined);
  const session = await sandboxed(kind, localSandbox(), { script, ...options });
  const openRun = async () =>
    (await session.db.sql("SELECT id FROM runs WHERE finished_at IS NULL ORDER BY created_at"))[0].id;
  /** The next turn has the files, and a conversation that the model's API accepts. */
  const goesOn = async (expected) => {
    const next = await session.turn("$ cat steps.txt");
    expect(next.tools.at(-1).result.trim().split("\n").map(Number)).toEqual(expected);
    expect([session.model.requests.at(-1).prompts[0], session.model.refusedRequests]).toEqual(["Work", []]);
  };
  return { ...session, openRun, goesOn };
}

describeLocal("an interrupt [local]", () => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test.for(["interrupt", "cancel"])(
      "as a call begins, %s leaves every earlier step in the conversation",
      onceOn("claude"),
      async (how) => {
        const model = steps(5, { 5: () => ({ shell: `sleep ${sleepMark()}` }) });
        const { agent, turn } = await sandboxed(kind, localSandbox(), { script: model.script });
        const { runId } = await agent.submit("Work", { sessionId: "s1" });
        let calls = 0;
        for await (const { type } of agent.resume(runId)) if (type === "ToolCallStarted" && ++calls === 5) break;
        await agent[how](runId);
        await (how === "cancel" ? agent.retry(runId) : turn("Go on"));
        expect(await stepsIn(agent)).toEqual([1, 2, 3, 4, 5]);
        // Claude Code's word for a call that it was asked to stop.
        expect(model.requestsFor(5).at(-1).raw).not.toContain("was rejected");
      },
    );

    test("from another replica stops a command, and commits the steps before it", async () => {
      const mark = sleepMark();
      const stopReasons = [];
      const options = { onCommitted: ({ run }) => stopReasons.push(run.stopReason) };
      const { agent, db, model, openRun, goesOn } = await stepping(
        kind,
        { 3: () => ({ shell: `sleep ${mark}` }) },
        options,
      );
      const streaming = collect(agent.stream("Work", { sessionId: "s1", outputSchema: z.object({ ok: z.boolean() }) }));
      await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
      const other = harnessAgent(kind, { model, db: newDb({ schema: db.schema }), sandbox: localSandbox() });
      const run = await other.interrupt(await openRun());
      expect(run).toMatchObject({ ...INTERRUPTED, attempts: 1, changedFiles: [{ path: "steps.txt" }] });
      expect(run.tools.map(({ isError }) => isError)).toEqual([false, false, true]);
      expect((await streaming).at(-1)).toMatchObject({ type: "RunCompleted", stopReason: "interrupted" });
      expect(markedProcesses(mark)).toEqual([]);
      await eventually(() => expect(stopReasons).toEqual(["interrupted"]));
      await goesOn([1, 2]);
      expect(model.requests.at(-1).raw).toMatch(kind === "claude" ? /its outcome is unknown/ : /aborted/);
    });

    test("in the first reply keeps the message", onceOn("codex"), async () => {
      const { agent, turn, model } = await stepping(kind, { 1: () => ({ hang: true, text: "Let me!" }) });
      const events = await collect(agent.stream("Work", { sessionId: "s1" }), ({ type, runId, content }) => {
        if (type === "RunContent" && content.endsWith("!")) void agent.interrupt(runId);
      });
      expect(events.at(-1)).toMatchObject({ stopReason: "interrupted", content: "Let me!" });
      await turn("Next");
      expect(model.requests.at(-1).prompts).toEqual(["Work", "Next"]);
    });

    test("in a call that was approved keeps what the call has written", ALL_ONLY, async () => {
      const mark = sleepMark();
      const at = { 1: () => ({ shell: `echo 1 > steps.txt; sleep ${mark}` }) };
      const requireApproval = ({ args }) => String(args.command).includes("sleep");
      const { agent, model, run, goesOn } = await stepping(kind, at, { requireApproval });
      const { runId, pendingApprovals } = await run("Work");
      const continued = agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]);
      await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
      await agent.interrupt(runId);
      expect(await continued).toMatchObject({ ...INTERRUPTED, changedFiles: [{ path: "steps.txt" }] });
      await goesOn([1]);
      expect(model.requests.at(-1).raw).toMatch(kind === "claude" ? /Tool result missing/ : /aborted/);
    });

    test("of a run that waits for an approval commits the steps before the call", onceOn("claude"), async () => {
      const requireApproval = ({ args }) => String(args.command).includes("echo 2");
      const { agent, run, goesOn } = await stepping(kind, {}, { requireApproval });
      const { runId } = await run("Work");
      const stopped = await agent.interrupt(runId);
      expect(stopped).toMatchObject(INTERRUPTED);
      expect(stopped.tools.map(({ isError }) => isError)).toEqual([false, true]);
      await goesOn([1]);
    });
  });

  test("of a run that has not begun cancels it", async () => {
    const { agent } = await stepping("claude", {});
    const { runId } = await agent.submit("Work", { sessionId: "s1" });
    expect(await agent.interrupt(runId)).toMatchObject({ status: "CANCELLED", cancellationStage: "PENDING" });
  });

  describe("in a workflow", () => {
    async function working() {
      const [asked, later] = [gate(), []];
      const session = await stepping("codex", { 3: () => asked.open() ?? { hang: true } });
      const { agent, db } = session;
      const list = [
        { name: "code", run: agent, input: "Work" },
        { name: "ship", run: () => later.push("shipped") },
      ];
      const flow = new Workflow({ id: "flow", db, steps: list });
      const running = flow.run("Go");
      await asked.opened;
      const [parent, child] = await db.sql("SELECT id FROM runs ORDER BY created_at");
      return { agent, flow, running, later, parent: parent.id, child: child.id };
    }

    test("keeps the running child's work, and then cancels the workflow", async () => {
      const { agent, flow, later, parent } = await working();
      const { status, children } = await flow.interrupt(parent);
      expect([status, children, later]).toEqual(["CANCELLED", [expect.objectContaining(INTERRUPTED)], []]);
      expect(await stepsIn(agent, undefined, children[0].sessionId)).toEqual([1, 2]);
    });

    test("of a child alone is no success to its parent", async () => {
      const { agent, running, later, child } = await working();
      expect(await agent.interrupt(child)).toMatchObject(INTERRUPTED);
      expect([(await running).error.message, later]).toEqual([expect.stringContaining("was interrupted"), []]);
    });
  });
});
