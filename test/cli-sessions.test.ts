import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { FileCheckpointStore, PostgresDb } from "../src/index.js";
import { completed, eventually, harnessAgent, scratchDir, startModel } from "./support/agents.js";
import { git, newRepository } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";

describeLocal("turnhold sessions", () => {
  test("shows, diffs, exports, forks, rewinds and deletes a session whose agent it does not have", async () => {
    const [home, outside, folder] = [
      scratchDir(),
      scratchDir(),
      newRepository({ "a.txt": "one\n", "outputs/.keep": "" }),
    ];
    const dataDir = join(home, "data");
    const db = new PostgresDb({ dataDir });
    onTestFinished(() => db.close());
    const commits = [];
    const agent = harnessAgent("claude", {
      ...{ db, model: await startModel(), sandbox: localSandbox(), onCommitted: ({ kind }) => commits.push(kind) },
      checkpoints: { store: new FileCheckpointStore({ dir: join(home, "packs") }) },
    });
    const turn = async (message) => completed(await agent.run(message, { sessionId: "s1", workspace: { folder } }));
    const sessions = (...args) =>
      startNode("dist/cli/main.js", ["sessions", ...args, "--data-dir", dataDir], {}, home).exited;
    await turn(String.raw`$ printf '\e[2J\r\n' >> a.txt; echo x > outputs/$'\e]0;t\a\n'`);
    await turn(`$ ln -s ${outside} out; echo x > suid; chmod 4755 suid; truncate -s 1G holes; echo x > $'\\xff'`);

    mkdirSync(join(home, "taken"));
    symlinkSync(outside, join(home, "taken", "outputs"));
    const [shown, patch, names, exported, taken, archived, forked, unknown, listed] = await Promise.all([
      sessions("show", "s1"),
      sessions("diff", "s1", "1"),
      sessions("diff", "s1", "--to", "1", "--name-status"),
      sessions("export", "s1", "copy"),
      sessions("export", "s1", "taken"),
      sessions("export", "s1", "old.tgz", "--at", "start", "--skip-ignored"),
      sessions("fork", "s1", "f", "--at", "1"),
      sessions("diff", "s1", "9"),
      sessions("files", "s1", "a.txt"),
    ]);
    expect(listed.stdout).toBe(`${(await agent.session("s1").stat("a.txt")).version}\ta.txt\n`);
    expect(shown.stdout).toMatch(/^1 +\S+ +COMPLETED +kept +2 .*^2 +\S+ +COMPLETED +current +4 .*text\/plain/ms);
    expect(shown.stdout).not.toContain("\x1b");
    expect(names.stdout).toBe('M\ta.txt\nA\t"outputs/\\u001b]0;t\\u0007\\n"\n');
    git(folder, ["apply"], patch.stdout);
    expect(readFileSync(join(folder, "a.txt"), "utf8")).toBe("one\n\x1b[2J\r\n");
    const copy = (name) => join(home, "copy", name);
    expect([exported.code, readlinkSync(copy("out")), statSync(copy("suid")).mode & 0o7100]).toEqual([
      0,
      outside,
      0o100,
    ]);
    expect(statSync(copy("holes"))).toMatchObject({ size: 2 ** 30, blocks: 0 });
    expect(existsSync(Buffer.from(copy("\xff"), "latin1"))).toBe(true);
    expect([taken.code, taken.stderr, readdirSync(outside)]).toEqual([1, expect.stringContaining("not empty"), []]);
    expect([archived.code, execFileSync("tar", ["-tzf", join(home, "old.tgz")], { encoding: "utf8" })]).toEqual([
      0,
      "a.txt\noutputs/\noutputs/.keep\n",
    ]);
    expect([forked.stdout, unknown.code, unknown.stderr]).toEqual(["f\n", 1, expect.stringContaining("has no run 9")]);

    const [rewound, deleted] = await Promise.all([sessions("rewind", "s1", "1"), sessions("delete", "f")]);
    expect([rewound.stdout, deleted.stdout]).toEqual(["Rewound s1 to 1, which changed 4 files.\n", "Deleted f.\n"]);
    expect((await turn("$ ls | xargs")).tools[0].result).toBe("a.txt outputs");
    await eventually(() => expect(commits).toEqual(["turn", "turn", "rewind", "turn"]));
  });
});
