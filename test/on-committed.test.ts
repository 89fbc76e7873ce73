import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import {
  completed,
  eventually,
  gate,
  harnessAgent,
  KEY,
  newDb,
  sandboxed,
  scratchDir,
  startModel,
} from "./support/agents.js";
import { databaseUrl } from "./support/database.js";
import { commit, git, newRepository } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const changedLines = (patch) => patch.match(/^[-+]\w+$/gm)?.join(" ");

async function pushBranchExample(origin, script?) {
  const model = await startModel(script);
  const env = { HOME: scratchDir(), ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl };
  const start = (task) => startNode("examples/push-branch/main.mjs", [pathToFileURL(origin).href, "fix", task], env);
  return Object.assign((task) => start(task).exited, { start });
}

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

  test("the example pushes the session's changes, on the commit that it started from", ALL_ONLY, async () => {
    const origin = newRepository({ "a.txt": "one\n", "gone.txt": "x\n", ".gitignore": "*.log\n" });
    const inOrigin = (...args) => git(origin, args);
    const base = inOrigin("rev-parse", "HEAD");
    const example = await pushBranchExample(origin);
    expect(await example("$ echo two >> a.txt; rm gone.txt; echo x > debug.log")).toMatchObject({
      code: 0,
      stderr: "",
    });
    commit(origin, { "a.txt": "moved on\n" });
    expect(await example("$ printf '\\0\\1' > b.bin")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Pushed"),
    });
    expect(inOrigin("rev-parse", "agent/fix~2")).toBe(base);
    expect(inOrigin("diff", "--name-status", base, "agent/fix")).toBe("M\ta.txt\nA\tb.bin\nD\tgone.txt");
    expect(inOrigin("show", "agent/fix:a.txt")).toBe("one\ntwo");
  });

  test(
    "the example says why it cannot push an edit of a file that git converts, and goes on once that is undone",
    ALL_ONLY,
    async () => {
      const origin = newRepository({ ".gitattributes": "*.bat text eol=crlf\n", "run.bat": "one\r\n" });
      const example = await pushBranchExample(origin);
      expect(await example("$ printf 'two\\r\\n' >> run.bat")).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("eol=crlf"),
      });
      expect(await example("$ git checkout run.bat; echo new > a.txt")).toMatchObject({ code: 0, stderr: "" });
      expect(git(origin, ["diff", "--name-only", "trunk", "agent/fix"])).toBe("a.txt");
    },
  );

  test("the example pushes no interrupted turn, and has its work in the next push", ALL_ONLY, async () => {
    const origin = newRepository({ "a.txt": "one\n" });
    const thinking = gate();
    const example = await pushBranchExample(origin, ({ prompt, toolResults }) => {
      if (!prompt.endsWith("touch half") || toolResults.length === 0) return undefined;
      thinking.open();
      return { hang: true };
    });
    await example("$ touch first");
    const pushed = git(origin, ["rev-parse", "agent/fix"]);
    const { child, exited } = example.start("$ touch half");
    await thinking.opened;
    process.kill(-child.pid, "SIGINT");
    expect(await exited).toMatchObject({ code: 1, stdout: expect.stringMatching(/^Interrupted/), stderr: "" });
    expect(git(origin, ["rev-parse", "agent/fix"])).toBe(pushed);
    await example("$ touch rest");
    expect(git(origin, ["diff", "--name-only", pushed, "agent/fix"])).toBe("half\nrest");
  });

  test("the example keeps a reviewer's commits, and sets aside what conflicts with them", ALL_ONLY, async () => {
    const origin = newRepository({ list: "1\n2\n3\n4\n5\n" });
    const inOrigin = (...args) => git(origin, args);
    const example = await pushBranchExample(origin);
    await example("$ sed -i 1s/1/agent/ list");
    inOrigin("checkout", "-q", "agent/fix");
    const reviewed = commit(origin, { list: "agent\n2\n3\n4\nreviewer\n" });
    inOrigin("checkout", "-q", "trunk");
    await example("$ sed -i 3s/3/again/ list");
    const tip = inOrigin("rev-parse", "agent/fix");
    expect([inOrigin("rev-parse", `${tip}^`), inOrigin("show", `${tip}:list`)]).toEqual([
      reviewed,
      "agent\n2\nagain\n4\nreviewer",
    ]);

    const [, aside] = /Merge (\S+) into it/.exec((await example("$ sed -i 5s/5/clash/ list")).stdout);
    expect([inOrigin("rev-parse", "agent/fix"), inOrigin("show", `${aside}:list`)]).toEqual([
      tip,
      "agent\n2\nagain\n4\nclash",
    ]);
  });
});
