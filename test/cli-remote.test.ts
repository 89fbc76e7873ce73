import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { sandboxed, scratchDir } from "./support/agents.js";
import { git, newRepository, writeFiles } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeLocal("with --url", () => {
  test("the commands work on a server's agent and sessions, with its key", async () => {
    const script = ({ prompt }) => (prompt === "hang" ? { hang: true, text: "Thinking" } : undefined);
    const requireApproval = ({ args }) => args.command.includes("unlink");
    const { agent } = await sandboxed("claude", localSandbox(), { script, requireApproval });
    const server = new AgentServer({ agents: [agent], securityKey: "made-up-key", logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const cwd = writeFiles(scratchDir(), { "app/a.txt": "one\n", "b.csv": "two\n" });
    const start = (args, TURNHOLD_TOKEN = "made-up-key") =>
      startNode("dist/cli/main.js", [...args, "--url", url], { TURNHOLD_TOKEN }, cwd);
    const turnhold = (...args) => start(args).exited;
    const s1 = ["--session", "s1"];

    expect(
      await turnhold("run", "$ cat a.txt .turnhold/uploads/*/b.csv", ...s1, "--repo", "app", "--attach", "b.csv"),
    ).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("one\ntwo"),
    });
    expect((await turnhold("upload", "b.csv", ...s1, "--to", "data")).stdout).toBe("Session s1: 1 file changed.\n");
    expect(await turnhold("run", "$ unlink a.txt", ...s1)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining(`turnhold continue --session s1 --url ${url} --approve\n`),
    });
    expect(await turnhold("continue", ...s1, "--approve")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("D a.txt"),
    });
    const hanging = start(["run", "hang", ...s1]);
    await hanging.printed(/Thinking/);
    hanging.child.kill("SIGINT");
    expect((await hanging.exited).code).toBe(4);

    const [changes, patch, fork, , refused, conflict] = await Promise.all([
      turnhold("sessions", "diff", "s1", "--name-status"),
      turnhold("sessions", "diff", "s1", "2"),
      turnhold("sessions", "fork", "s1", "s2", "--at", "1"),
      turnhold("sessions", "export", "s1", "out.tgz", "--path", "data"),
      start(["sessions"], "wrong").exited,
      turnhold("run", "hi", "--sandbox", "none"),
    ]);
    expect([changes.stdout, patch.stdout, fork.stdout]).toEqual([
      "D\ta.txt\nA\tdata/b.csv\n",
      expect.stringContaining("+two"),
      "s2\n",
    ]);
    expect(execFileSync("tar", ["xzOf", join(cwd, "out.tgz")], { encoding: "utf8" })).toBe("two\n");
    expect([refused.stderr, conflict.stderr]).toEqual([
      expect.stringMatching(/^unauthenticated/),
      expect.stringContaining("cannot be used with"),
    ]);
    expect((await turnhold("sessions", "show", "s1")).stdout).toMatch(/^4 .*INTERRUPTED +current/m);
    await Promise.all([turnhold("sessions", "rewind", "s1", "1"), turnhold("sessions", "delete", "s2")]);
    const [shown, listed] = await Promise.all([
      turnhold("sessions", "show", "s1"),
      turnhold("sessions", "list", "--json"),
    ]);
    expect(shown.stdout).toMatch(/^1 .*COMPLETED +current.*^2 .*REWOUND.*^4 .*REWOUND/ms);
    expect(JSON.parse(listed.stdout)).toMatchObject([{ session_id: "s1" }]);
  });

  test("the patch of a session from a repository's subfolder applies in that subfolder", ALL_ONLY, async () => {
    const { agent } = await sandboxed("claude", localSandbox());
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const web = join(newRepository({ "web/page": "one\n" }), "web");
    const turnhold = (...args) => startNode("dist/cli/main.js", [...args, "--url", url], {}).exited;
    await turnhold("run", "$ echo two > page", "--session", "s1", "--repo", web);
    git(web, ["apply"], (await turnhold("sessions", "diff", "s1")).stdout);
    expect(git(web, ["status", "-s"])).toBe("M page");
  });
});
