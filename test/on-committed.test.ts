import { expect, test } from "vitest";
import { completed, eventually, gate, harnessAgent, KEY, newDb, sandboxed, startModel } from "./support/agents.js";
import { databaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const changedLines = (patch) => patch.match(/^[-+]\w+$/gm)?.join(" ");

describeLocal("onCommitted", () => {
  test("is retried, keeps each session's order, reads diffs that retention has passed, and is awaited by close", async () => {
    const [calls, mended] = [[], gate()];
    const onCommitted = async ({ id, kind, run, session, attempt, diff }) => {
      if (kind === "turn" && run.input === "$ echo one > a" && attempt === 1) throw new Error("The remote is down");
      if (session.id === "s1" && kind === "turn") await mended.opened;
      calls.push({ id, line: `${session.id} ${kind} ${attempt}: ${changedLines(await diff().text())}` });
    };
    const { agent, db, turn, run } = await sandboxed("claude", localSandbox(), {
      onCommitted,
      checkpoints: { keep: 1 },
    });
    const first = await turn("$ echo one > a", { workspace: { setup: "echo zero > a" } });
    await turn("$ echo two > a");
    expect((await run("$ echo lost > a; rm -r /runtime/claude/projects")).status).toBe("ERROR");
    await turn("$ echo three > a");
    await turn("$ echo other > a", { sessionId: "s2" });
    await eventually(() => expect(calls.map(({ line }) => line)).toEqual(["s1 setup 1: +zero", "s2 turn 1: +other"]));

    mended.open();
    await eventually(async () => expect(await db.sql("SELECT FROM commit_calls")).toEqual([]));
    await turn("$ echo four > a");
    await expect(agent.session("s1").stat("a", { at: first.runId })).rejects.toMatchObject({
      code: "checkpoint_not_found",
    });
    completed(await agent.session("s1").rewind("start"));
    await db.close();
    expect(calls.slice(2).map(({ line }) => line)).toEqual([
      "s1 turn 2: -zero +one",
      "s1 turn 1: -one +two",
      "s1 turn 1: -two +three",
      "s1 turn 1: -three +four",
      "s1 rewind 1: -four +zero",
    ]);
    expect(new Set(calls.map(({ id }) => id)).size).toBe(calls.length);
  });

  test(
    "a call that a killed process began is made by the next, and a script that closes nothing waits for its own",
    ALL_ONLY,
    async () => {
      const [db, model] = [newDb(), await startModel()];
      const plan = {
        db: { url: databaseUrl(), schema: db.schema, poolSize: 4 },
        agent: { id: "coder", apiKey: KEY, baseUrl: model.anthropicUrl },
      };
      const script = (more) =>
        startNode("test/support/hooked-script.mjs", [JSON.stringify({ ...plan, ...more })]).exited;
      expect(await script({ message: "$ echo one > a", die: true })).toMatchObject({ signal: "SIGKILL", stdout: "" });
      const { code, stdout } = await script({ message: "$ echo two > a" });
      expect([code, changedLines(stdout)]).toEqual([0, "+one -one +two"]);
      expect(await db.sql("SELECT FROM commit_calls")).toEqual([]);
      expect(() => harnessAgent("claude", { model, onCommitted() {} })).toThrow(/onCommitted.*without a sandbox/);
    },
  );
});
