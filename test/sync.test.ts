import { symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { completed, HARNESSES } from "./support/agents.js";
import { commit, git, newRepository } from "./support/git.js";
import { addCommits, lines, sessionOnRepository } from "./support/git-runs.js";
import { lfsPointerOf, serveLfs } from "./support/lfs.js";
import { needsPrograms } from "./support/programs.js";
import { describeDocker, describeLocal, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git");

const branch = "bot/fix";
const failure = (code, words) => ({ code, message: expect.stringContaining(words) });
const OWN = ["-line 0", "+bot", "+new"];

/** The bot has changed the first line of `a`, added `new`, and pushed. */
async function withPullRequest(options?) {
  const made = await sessionOnRepository(options);
  await made.start("sed -i '1s/.*/bot/' a; echo new > new");
  completed(await made.session.push({ branch }));
  return made;
}

/** Another repository on the same server. */
function siblingOf(dir, name) {
  const sibling = join(dirname(dir), name);
  git(dirname(dir), ["init", "-qb", "trunk", sibling]);
  commit(sibling, { code: lines() });
  return sibling;
}

const addSubmodule = (dir, sibling) =>
  git(dir, ["-c", "protocol.file.allow=always", "submodule", "add", "-q", `../${basename(sibling)}`]);

async function keepsOwnWork(refs, { again = false, ...options } = {}) {
  const { session, commitOn, write, diffLines, onServer, agent } = await withPullRequest(options);
  const upstream = commitOn("trunk", { a: lines({ 9: "upstream" }), theirs: "1\n" });
  commitOn(branch, { a: lines({ 0: "bot", 5: "reviewer" }) });
  const review = commitOn(branch, { new: "new, reworded\n", review: "1\n" });
  await write({ later: "later\n" });
  for (const ref of refs) {
    const { sync } = completed(await session.sync({ ref }));
    expect(sync).toEqual({ ref, commit: ref === branch ? review : upstream, conflicts: [] });
  }
  const own = ["-line 0", "+bot", "+later", "+new, reworded"];
  expect(await diffLines()).toEqual(own);
  expect(await session.read("a").text()).toBe(lines({ 0: "bot", 5: "reviewer", 9: "upstream" }));
  completed(await session.push({ branch }));
  expect(onServer("diff", "--name-only", `trunk...${branch}`)).toBe("a\nlater\nnew\nreview");
  if (!again) return;

  // A second round, in a fork, which has the base too.
  const fork = await session.fork();
  commitOn(branch, { review: "2\n" });
  commitOn("trunk", { theirs: "2\n" });
  for (const ref of refs) completed(await agent.session(fork.id).sync({ ref }));
  expect(await diffLines(fork)).toEqual(own);
}

describeDocker("session.sync [docker]", () => {
  test("with upstream and then the reviewer's branch, twice, leaves the bot's own changes as the diff", ALL_ONLY, () =>
    keepsOwnWork(["trunk", branch], { sandbox: dockerSandbox(), again: true }),
  );
});

describeLocal("session.sync", () => {
  test("with the reviewer's branch and then upstream leaves the bot's own changes as the diff", () =>
    keepsOwnWork([branch, "trunk"]));

  test.for(HARNESSES)(
    "names a conflict and changes nothing, or leaves it for %s's next turn",
    onceOn("claude"),
    async (kind) => {
      const { session, commitOn, sh, model, recoveryPoint, diffLines, onServer } = await withPullRequest({ kind });
      const upstream = commitOn("trunk", { a: lines({ 0: "upstream" }), b: "theirs\n" });
      const before = await recoveryPoint();
      const sync = { ref: "trunk", commit: upstream, conflicts: ["a"] };
      expect(await session.sync()).toMatchObject({ status: "ERROR", error: failure("merge_conflict", '"a"'), sync });
      expect(await recoveryPoint()).toBe(before);

      const kept = completed(await session.sync({ keepConflicts: true }));
      expect(kept).toMatchObject({ sync, metadata: { sandbox: { resumed: true } } });
      expect((await session.push({ branch })).error).toEqual(failure("merge_conflict", '"a"'));
      await sh("grep -q '^<<<<<<<' a && sed -i '1d; /^=======/,/^>>>>>>>/d' a");
      const told = () =>
        JSON.stringify(model.requests.at(-1)).match(/synced with \\"trunk\\".{0,200}conflicts in \\"a\\"/g);
      expect(told()).toHaveLength(1);
      const { push } = completed(await session.push({ branch }));
      expect(onServer("log", "-1", "--format=%s %P", push.commit)).toMatch(
        new RegExp(`^Merge trunk \\w+ ${upstream}$`),
      );
      expect(await diffLines()).toEqual(["-upstream", "+bot", "+new"]);
      expect(await sh("git status --short --branch | sed 's/[.].*//'; git rev-parse refs/turnhold/base")).toBe(
        `## trunk\n${upstream}`,
      );
      expect(told()).toHaveLength(1);
    },
  );

  test("takes a conflict without markers for unresolved until its file is touched", ALL_ONLY, async () => {
    const { session, dir, write } = await withPullRequest();
    git(dir, ["rm", "-q", "a"]);
    commit(dir, {});
    expect(completed(await session.sync({ keepConflicts: true })).sync.conflicts).toEqual(["a"]);
    expect((await session.sync()).error).toEqual(failure("merge_conflict", "not resolved"));
    await write({ a: lines({ 0: "bot" }) });
    completed(await session.push({ branch }));
  });

  test("copes with an agent that has pulled, rebased and pushed by itself, and with a rewind", ALL_ONLY, async () => {
    const made = await sessionOnRepository({ workspaces: { allowPush: () => true } });
    const { session, commitOn, sh, diffLines } = made;
    await made.start(
      `sed -i '1s/.*/bot/' a; echo new > new; git add .; git -c user.email=other@example.com commit -qm Own; git push -q origin HEAD:${branch}`,
    );
    commitOn("trunk", { theirs: "1\n" });
    commitOn(branch, { review: "1\n" });
    const { runId } = await made.turn(
      `$ git pull -q --no-rebase origin ${branch} && git pull -q --rebase origin trunk`,
    );
    expect(await made.changed()).toEqual(["a", "new", "review", "theirs"]);
    commitOn("trunk", { theirs: "2\n" });
    for (const ref of ["trunk", branch]) {
      completed(await session.sync({ ref }));
      expect(await diffLines()).toEqual(OWN);
    }
    completed(await session.rewind(runId));
    completed(await session.sync({ ref: branch }));
    expect(await diffLines()).toEqual(OWN);
    await sh("git rebase -q --exec false origin/trunk");
    expect((await session.sync()).error).toEqual(failure("git_failed", "in the middle of a rebase"));
  });

  test.for(["--no-ff", "--squash"])(
    "leaves only later work once the pull request is merged with %s",
    ALL_ONLY,
    async (how) => {
      const { session, commitOn, write, diffLines, onServer } = await withPullRequest();
      commitOn(branch, { review: "1\n" });
      completed(await session.sync({ ref: branch }));
      onServer("merge", "-q", "--no-commit", how, branch);
      commitOn("trunk", {});
      await write({ later: "later\n" });
      completed(await session.sync());
      expect(await diffLines()).toEqual(["+later"]);
    },
  );

  test(
    "deepens a shallow history to the merge base, and keeps ignored files and its own pushes to its own ref",
    ALL_ONLY,
    async () => {
      const dir = newRepository({ a: lines(), "env.log": "tracked\n" });
      git(dir, ["branch", "old"]);
      addCommits(dir, 120);
      const { session, start, commitOn, diffLines, sh } = await sessionOnRepository({
        dir,
        workspace: { ref: "trunk", depth: 1 },
      });
      await start("git rm -q --cached env.log; echo '*.log' > .gitignore; echo mine > env.log");
      completed(await session.push({ branch: "trunk" }));
      commitOn("trunk", { theirs: "1\n" });
      completed(await session.sync());
      expect(Number(await sh("git rev-list --count HEAD"))).toBeLessThan(10);
      commitOn("old", { old: "1\n" });
      completed(await session.sync({ ref: "old" }));
      expect([await diffLines(), await session.read("env.log").text()]).toEqual([
        ["+*.log", "-tracked", "+mine"],
        "mine\n",
      ]);
      expect((await session.sync({ ref: "missing" })).error).toEqual(failure("source_unavailable", "missing"));
    },
  );

  test("brings LFS files whole, and a push takes the session's own along", ALL_ONLY, async () => {
    const lfs = await serveLfs(["theirs"]);
    const intercept = (request, reply) =>
      request.url.includes("/info/lfs/") && lfs.server.emit("request", request, reply);
    const { session, start, commitOn, write, changed, onServer } = await sessionOnRepository({ intercept });
    await start();
    commitOn("trunk", { ".gitattributes": "*.bin filter=lfs -text\n", "a.bin": lfsPointerOf("theirs") });
    completed(await session.sync());
    await write({ "b.bin": "mine" });
    commitOn("trunk", { "lost.bin": lfsPointerOf("lost") });
    expect(completed(await session.sync()).metadata.warnings).toEqual([expect.stringContaining("lost.bin")]);
    completed(await session.push({ branch }));
    expect([await changed(), await session.read("a.bin").text(), await session.read("b.bin").text()]).toEqual([
      ["b.bin"],
      "theirs",
      "mine",
    ]);
    expect([onServer("show", `${branch}:b.bin`), [...lfs.objects.values()].map(String)]).toEqual([
      lfsPointerOf("mine").trim(),
      ["theirs", "mine"],
    ]);
  });

  test(
    "updates submodules, and leaves the agent's changes in one to the diff and out of a push",
    ALL_ONLY,
    async () => {
      const dir = newRepository({ a: lines() });
      const [lib, denied] = ["lib", "denied"].map((name) => join(dirname(dir), name));
      for (const each of [lib, denied]) {
        git(dirname(dir), ["init", "-qb", "trunk", each]);
        commit(each, { code: lines() });
      }
      const allowRepository = (url) => !url.endsWith("/denied");
      const { session, start, write, diffLines, sh, onServer } = await sessionOnRepository({
        dir,
        workspaces: { allowRepository },
      });
      await start();
      for (const name of ["lib", "denied"])
        onServer("-c", "protocol.file.allow=always", "submodule", "add", "-q", `../${name}`);
      commit(dir, {});
      expect(completed(await session.sync()).metadata.warnings).toEqual([
        expect.stringContaining('"denied" is left empty'),
      ]);
      await write({ "lib/code": lines({ 0: "bot" }) });
      commit(lib, { code: lines({ 9: "upstream" }) });
      git(join(dir, "lib"), ["pull", "-q"]);
      commit(dir, {});
      completed(await session.sync());
      expect(await session.read("lib/code").text()).toBe(lines({ 0: "bot", 9: "upstream" }));
      expect(await diffLines()).toEqual(["-line 0", "+bot"]);
      expect(completed(await session.push({ branch })).metadata.warnings).toEqual([
        expect.stringContaining('"lib" were not pushed'),
      ]);
      expect(await sh("cd lib && git fetch -q && git commit -qam Own && echo done")).toBe("done");
      expect((await session.push({ branch })).error).toEqual(failure("git_failed", 'submodule "lib" has commits'));
    },
  );

  test("without a rule, takes no new submodule that the session has pushed", ALL_ONLY, async () => {
    const { session, agent, dir, url, start, turn, commitOn, onServer } = await sessionOnRepository();
    const secret = siblingOf(dir, "secret");
    const declare = `git config -f .gitmodules submodule.s.path s; git config -f .gitmodules submodule.s.url ../secret`;
    await start(
      `${declare}; mkdir s; git update-index --add --cacheinfo 160000,${git(secret, ["rev-parse", "HEAD"])},s`,
    );
    completed(await session.push({ branch }));
    const refused = [expect.stringMatching(/"s" is left empty.*allowRepository/)];
    commitOn(branch, { review: "1\n" });
    expect(completed(await session.sync({ ref: branch })).metadata.warnings).toEqual(refused);
    onServer("checkout", "-q", "--detach");
    completed(await session.push({ branch: "trunk" }));
    onServer("checkout", "-q", "trunk");
    commitOn("trunk", { theirs: "1\n" });
    const fork = agent.session((await session.fork()).id);
    expect(completed(await fork.sync()).metadata.warnings).toEqual(refused);
    const peek = `$ git ls-remote ${url.replace(/[^/]*$/, "secret")} 2>&1; true`;
    expect((await turn(peek, { sessionId: fork.id })).tools.at(-1).result).toContain("unable to access");
  });

  test(
    "without a rule, keeps a new submodule's URL once it is fetched, from a branch that allowPush refuses",
    ALL_ONLY,
    async () => {
      let isPushable = true;
      const { session, dir, url, start, onServer, db } = await sessionOnRepository({
        workspaces: { allowPush: () => isPushable },
      });
      await start();
      for (const name of ["lib", "lost"]) addSubmodule(dir, siblingOf(dir, name));
      onServer("update-index", "--cacheinfo", `160000,${"1".repeat(40)},lost`);
      onServer("commit", "-qm", "Add");
      expect(completed(await session.sync()).metadata.warnings).toEqual(
        ["lib", "lost"].map((name) => expect.stringMatching(`"${name}" is left empty.*allowRepository`)),
      );
      isPushable = false;
      addCommits(dir, 1);
      expect(completed(await session.sync()).metadata.warnings).toEqual([
        expect.stringContaining('"lost" is left empty'),
      ]);
      const [{ workspace }] = await db.sql("SELECT workspace FROM sessions WHERE id = 's1'");
      expect([workspace.submodules, await session.read("lib/code").text()]).toEqual([
        [url.replace(/[^/]*$/, "lib")],
        lines(),
      ]);
    },
  );

  test("refuses, as a push does, a branch that has dropped a reviewer's commit, until a rewind", ALL_ONLY, async () => {
    const { session, commitOn, onServer, write } = await withPullRequest();
    const { runId } = await write({ later: "later\n" });
    const leaked = commitOn(branch, { leaked: "1\n" });
    completed(await session.sync({ ref: branch }));
    onServer("branch", "-f", branch, `${branch}~`);
    expect((await session.push({ branch })).error).toEqual(failure("push_rejected", leaked.slice(0, 12)));
    commitOn(branch, { review: "1\n" });
    expect((await session.sync({ ref: branch })).error).toEqual(failure("git_failed", leaked.slice(0, 12)));
    completed(await session.rewind(runId));
    completed(await session.sync({ ref: branch }));

    // A rebase drops nothing, and a branch that is gone can be made again.
    commitOn("trunk", { theirs: "1\n" });
    onServer("rebase", "-q", "trunk", branch);
    onServer("checkout", "-q", "trunk");
    completed(await session.sync({ ref: branch }));
    onServer("branch", "-D", branch);
    expect(completed(await session.push({ branch })).metadata.warnings).toEqual([
      expect.stringContaining("had been deleted"),
    ]);
    expect(onServer("ls-tree", "--name-only", branch)).toBe(".gitignore\na\nb\nlater\nnew\nreview\ntheirs");
  });

  test("goes on with a branch that has dropped a commit, once a turn has taken it out too", ALL_ONLY, async () => {
    const { session, commitOn, onServer, sh, changed } = await withPullRequest();
    const leaked = commitOn(branch, { leaked: "1\n" });
    completed(await session.sync({ ref: branch }));
    onServer("branch", "-f", branch, `${branch}~`);
    commitOn(branch, { review: "1\n" });
    await sh(`echo later > later; git add later; git commit -qm Later; git rebase -q --onto ${leaked}~ ${leaked}`);
    completed(await session.sync({ ref: branch }));
    completed(await session.push({ branch }));
    expect(onServer("log", "--format=%H", branch)).not.toContain(leaked);
    expect(onServer("ls-tree", "--name-only", branch)).toBe(".gitignore\na\nb\nlater\nnew\nreview");
    expect(await changed()).toEqual(["a", "later", "new"]);
  });

  test.for(["refs/pull/7/head", "feature"])(
    "keeps in the diff what was pushed to its own ref %s, though rewound",
    ALL_ONLY,
    async (ref) => {
      const dir = newRepository({ a: lines() });
      git(dir, ["branch", "feature"]);
      git(dir, ["symbolic-ref", "refs/pull/7/head", "refs/heads/feature"]);
      const { session, start, commitOn, changed } = await sessionOnRepository({ dir, workspace: { ref } });
      const { runId } = await start("echo new > new");
      completed(await session.push({ branch: "feature" }));
      completed(await session.rewind(runId));
      commitOn("feature", { review: "1\n" });
      completed(await session.sync());
      expect(await changed()).toEqual(["new"]);
    },
  );

  test("takes a conflict in a submodule or a link for unresolved until it is staged", ALL_ONLY, async () => {
    const dir = newRepository({ a: lines() });
    const lib = siblingOf(dir, "lib");
    addSubmodule(dir, lib);
    commit(dir, {});
    git(lib, ["checkout", "-qb", "side"]);
    commit(lib, { side: "1\n" });
    git(lib, ["checkout", "-q", "trunk"]);
    const bumped = commit(lib, { up: "1\n" });
    const { session, start, sh, onServer } = await sessionOnRepository({ dir });
    await start("ln -s nowhere dangling; ln -s . folder; cd lib; git fetch -q origin side; git checkout -q FETCH_HEAD");
    git(join(dir, "lib"), ["pull", "-q"]);
    for (const name of ["dangling", "folder"]) symlinkSync("a", join(dir, name));
    commit(dir, {});
    completed(await session.sync({ keepConflicts: true }));
    expect((await session.push({ branch })).error).toEqual(failure("merge_conflict", '"dangling", "folder", "lib"'));
    await sh("git -C lib fetch -q origin trunk; git -C lib checkout -q FETCH_HEAD; git add lib dangling folder");
    completed(await session.push({ branch }));
    expect(onServer("rev-parse", `${branch}:lib`)).toBe(bumped);
  });

  test("overwrites no ignored file, and goes on once those are moved", ALL_ONLY, async () => {
    const { session, start, sh, dir, onServer } = await sessionOnRepository();
    await start("mkdir -p outputs dir.log; echo mine | tee outputs/r.md outputs/other file.log dir.log/x");
    commit(dir, { "outputs/r.md": "theirs\n", "outputs/new": "1\n", "file.log/x": "1\n", "dir.log": "1\n" });
    onServer("add", "-f", ".");
    onServer("commit", "-qm", "Ignored");
    expect(await session.sync({ keepConflicts: true })).toMatchObject({
      error: failure("merge_conflict", "would overwrite"),
      sync: { conflicts: ["dir.log", "file.log", "outputs/r.md"] },
    });
    expect(await sh("mv dir.log file.log /tmp; mv outputs/r.md outputs/mine.md; cat outputs/mine.md")).toBe("mine");
    completed(await session.sync());
    expect(await session.read("outputs/r.md").text()).toBe("theirs\n");
  });

  test("merges an ignored file once that is staged", ALL_ONLY, async () => {
    const { session, start, dir, onServer } = await sessionOnRepository();
    await start("echo mine > file.log; git add -f file.log");
    commit(dir, { "file.log": "theirs\n", other: "1\n" });
    onServer("add", "-f", ".");
    onServer("commit", "-qm", "Ignored");
    expect(completed(await session.sync({ keepConflicts: true })).sync.conflicts).toEqual(["file.log"]);
    expect(await session.read("file.log").text()).toMatch(/^<{7}.*mine\n={7}\ntheirs\n>{7}/s);
  });

  test("leaves out of the diff what a reviewer changed within a merge", ALL_ONLY, async () => {
    const { session, commitOn, onServer, dir, diffLines } = await withPullRequest();
    commitOn("trunk", { theirs: "1\n" });
    onServer("checkout", "-q", branch);
    onServer("merge", "-q", "--no-commit", "trunk");
    commit(dir, { b: "reviewer\n" });
    onServer("checkout", "-q", "trunk");
    completed(await session.sync({ ref: branch }));
    expect(await diffLines()).toEqual(OWN);
  });
});
