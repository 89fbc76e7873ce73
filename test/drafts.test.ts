import { describe, expect, test } from "vitest";
import { z } from "zod";
import { expireDrafts } from "../src/sessions/drafts.js";
import { collect, completed, eventually, HARNESSES, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox, markedProcesses } from "./support/sandboxes.js";
import { sleepMark, stepCommand, steps, stepsIn, upTo } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const REFUSED = () => ({ error: "quota", message: "No more credit balance" });

/** A session whose turn of four steps has failed after two. Any other message gets the default script. */
async function failed(kind, options = {}, runOptions = {}) {
  const model = steps(4, { 3: REFUSED });
  const script = (request) => (request.prompt.endsWith("Work") ? model.script(request) : undefined);
  const session = await sandboxed(kind, localSandbox(), { script, ...options });
  await session.turn("$ echo 0 > first.txt");
  const before = await session.recoveryPoint();
  const run = await session.run("Work", runOptions);
  expect(run).toMatchObject({ status: "ERROR", draft: { canContinue: true, expiresAt: expect.any(Date) } });
  expect(await session.recoveryPoint()).toBe(before);
  return { ...session, paid: model.paid, failure: run, files: session.agent.session("s1") };
}

describeLocal("drafts [local]", () => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test("a retry goes on from the draft with the same attachments, once", onceOn("claude"), async () => {
      const files = [{ name: "notes.txt", content: Buffer.from("hello") }];
      const { agent, failure, paid, model } = await failed(kind, {}, { files });
      const run = completed(await agent.retry(failure.runId));
      expect([await stepsIn(agent), paid]).toEqual([upTo(4), upTo(4)]);
      expect(run).toMatchObject({ requeuedFrom: failure.runId, attachments: failure.attachments, attempts: 1 });
      expect(run.changedFiles).toEqual([{ path: "steps.txt", change: "added" }]);
      expect(await agent.session("s1").read(`.turnhold/uploads/${failure.runId}/notes.txt`).text()).toBe("hello");
      expect(model.requests.at(-1).notes[0]).toContain("No more");
      expect((await agent.retry(failure.runId)).runId).toBe(run.runId);
    });

    test("a cancel in a command leaves a draft that can be kept, with its conversation", onceOn("codex"), async () => {
      const mark = sleepMark();
      const model = steps(2, {
        2: () => ({ shell: `echo half > outputs/half.txt; sleep ${mark}` }),
        1: () => ({ shell: stepCommand(1, "mkdir outputs; ") }),
      });
      const script = (request) => (request.prompt === "Work" ? model.script(request) : undefined);
      const commits = [];
      const onCommitted = ({ kind, run }) => commits.push([kind, run.kind, run.stopReason]);
      const session = await sandboxed(kind, localSandbox(), { script, onCommitted });
      const { agent, turn } = session;
      const { runId } = await agent.submit("Work", { sessionId: "s1" });
      const following = collect(agent.resume(runId));
      await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
      expect(await agent.cancel(runId)).toMatchObject({ status: "CANCELLED", draft: { canContinue: true } });
      await following;
      const kept = completed(await agent.session("s1").keep(runId));
      expect(kept).toMatchObject({ kind: "keep", changedFileCount: 2, outputs: [{ path: "outputs/half.txt" }] });
      await eventually(() => expect(commits).toEqual([["turn", "keep", "interrupted"]]));
      expect((await turn("$ cat steps.txt outputs/half.txt")).tools[0].result.trim()).toBe("1\nhalf");
      expect(session.model.requests.at(-1).prompts[0]).toBe("Work");
      expect(session.model.refusedRequests).toEqual([]);
    });
  });

  test("every way of reading takes a draft by its run's id, and a fork goes on from it", async () => {
    const { agent, failure, files, model } = await failed("codex");
    const at = failure.runId;
    expect(await files.diff({ runId: at }).text()).toMatch(/^diff --git a\/steps.txt[\s\S]*\+1\n\+2\n$/);
    expect((await collect(files.list("", { at }))).map(({ path }) => path)).toEqual(["first.txt", "steps.txt"]);
    expect((await files.archive("", { at }).bytes()).length).toBeGreaterThan(0);
    expect((await files.checkpoints()).map(({ kind }) => kind)).toEqual(["turn"]);
    await expect(files.rewind(at)).rejects.toMatchObject({ code: "invalid_request" });

    const fork = await files.fork({ at });
    await files.discard(at);
    expect(completed((await agent.listRuns(fork.id)).runs.at(-1)).stopReason).toBe("interrupted");
    const next = completed(await agent.run("$ cat steps.txt", { sessionId: fork.id }));
    expect([next.tools[0].result, model.requests.at(-1).prompts.length]).toEqual(["1\n2\n", 3]);
    expect((await fork.checkpoints()).map(({ kind }) => kind)).toEqual(["turn", "turn", "turn"]);
  });

  test("once the session has moved on, keep, retry and requeue point to fork", ALL_ONLY, async () => {
    const { agent, failure, files, turn, db } = await failed("claude");
    const { runId } = failure;
    await turn("$ echo later > later.txt");
    const refusal = { code: "session_moved_on", message: expect.stringContaining("Fork") };
    await expect(files.keep(runId)).rejects.toMatchObject(refusal);
    await expect(agent.retry(runId)).rejects.toMatchObject(refusal);
    await expect((await db.queue()).requeue(runId, { force: true })).rejects.toMatchObject(refusal);
    expect((await agent.getRun(runId)).draft.canContinue).toBe(false);
    expect(await stepsIn(agent, runId)).toEqual([1, 2]);
  });

  test("a retry that a turn gets ahead of fails, and undoes nothing", ALL_ONLY, async () => {
    const { agent, failure, files } = await failed("codex");
    await agent.submit("$ echo later > later.txt", { sessionId: "s1" });
    const retried = agent.retry(failure.runId);
    await eventually(async () => expect((await agent.listRuns("s1")).runs).toHaveLength(4));
    const { runs } = await agent.listRuns("s1");
    await collect(agent.resume(runs.find(({ input }) => input.includes("later")).runId));
    expect((await retried).error.code).toBe("session_moved_on");
    expect(await files.read("later.txt").text()).toBe("later\n");
  });

  test("after a discard there is nothing to keep, and a retry begins from the start", ALL_ONLY, async () => {
    const { agent, failure, files, paid } = await failed("codex");
    await files.discard(failure.runId);
    await expect(files.keep(failure.runId)).rejects.toMatchObject({ code: "draft_not_found" });
    expect((await agent.getRun(failure.runId)).draft).toBeUndefined();
    completed(await agent.retry(failure.runId));
    expect([await stepsIn(agent), paid]).toEqual([upTo(4), [1, 2, 1, 2, 3, 4]]);
  });

  test("a session keeps its newest five, each until it expires", ALL_ONLY, async () => {
    const script = ({ toolResults }) => (toolResults.length > 0 ? REFUSED() : undefined);
    const { agent, run, db } = await sandboxed("codex", localSandbox(), { script });
    for (const n of upTo(6)) await run(`$ echo ${n} > n`);
    const kept = async () =>
      (await agent.listRuns("s1")).runs
        .filter(({ draft }) => draft)
        .map(({ sessionSeq }) => sessionSeq)
        .sort();
    expect(await kept()).toEqual([2, 3, 4, 5, 6]);
    await db.sql("UPDATE checkpoints SET expires_at = now() WHERE run_id IN (SELECT id FROM runs WHERE seq < 4)");
    await expireDrafts(await db.open());
    expect(await kept()).toEqual([4, 5, 6]);
  });

  test("a turn that did nothing leaves none", async () => {
    const { run } = await sandboxed("codex", localSandbox(), { script: REFUSED });
    expect(await run("Work")).toMatchObject({ status: "ERROR", error: { code: "model_quota_exhausted" } });
    expect((await run("Work")).draft).toBeUndefined();
  });

  test("a retry's maxTokens holds, and cannot pass the agent's", ALL_ONLY, async () => {
    const { agent, failure } = await failed("codex", { maxTokens: 1_000_000 });
    await expect(agent.retry(failure.runId, { maxTokens: 1_000_001 })).rejects.toMatchObject({
      code: "invalid_request",
    });
    const short = await agent.retry(failure.runId, { maxTokens: 10 });
    expect(short).toMatchObject({ error: { code: "limit_reached" }, draft: { canContinue: true } });
    completed(await agent.retry(short.runId, { maxTokens: 1_000_000 }));
    expect(await stepsIn(agent)).toEqual(upTo(4));
  });

  test("an answer that does not fit its schema leaves the work that led to it", ALL_ONLY, async () => {
    const { run, agent } = await sandboxed("codex", localSandbox(), { script: steps(2).script });
    const { error, runId } = await run("Work", { outputSchema: z.object({ ok: z.boolean() }) });
    expect([error.code, await stepsIn(agent, runId)]).toEqual(["output_invalid", [1, 2]]);
  });
});
