import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import { expect, test } from "vitest";
import { completed, eventually, gate, sandboxed, scratchDir } from "./support/agents.js";
import { git, gitBackend } from "./support/git.js";
import { addCommits, emptyRepository, lines, sessionOnRepository } from "./support/git-runs.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

needsPrograms("git");

const branch = "bot/fix";
const failure = (code, words) => ({ code, message: expect.stringContaining(words) });

/** The server takes the first push, and its answer never comes. */
async function withUnansweredPush() {
  const taken = gate();
  let isFirst = true;
  const intercept = (request) => {
    if (!isFirst || !request.url.endsWith("/git-receive-pack")) return false;
    isFirst = false;
    const unheard = new Writable({ write: (_piece, _encoding, done) => done() }).on("finish", taken.open);
    gitBackend(join(made.dir, ".."), request, Object.assign(unheard, { writeHead: () => unheard }));
    return true;
  };
  const sandbox = localSandbox();
  const made = await sessionOnRepository({ intercept, sandbox });
  await made.start("echo one > new");
  return { ...made, sandbox, taken: taken.opened };
}

describeLocal("session.push", () => {
  test("adds the uncommitted work to the agent's commits, whatever it left in its settings, and never overwrites", async () => {
    const kinds = [];
    const made = await sessionOnRepository({ onCommitted: ({ kind }) => kinds.push(kind), workspace: { depth: 1 } });
    const { session, onServer, computers, recoveryPoint } = made;
    addCommits(made.dir, 3);
    await made.start(
      [
        "git checkout -q --detach; echo own > own; git add own; git commit -qm 'My own'; git tag -am Tag v9",
        "echo new > new; rm b; echo x > debug.log; mkdir -p outputs .turnhold/uploads; touch outputs/report .turnhold/uploads/file; git init -q nested",
        "mkdir -p ~/.local/bin .git/hooks; printf '#!/bin/sh\\ntouch /workspace/ran; exit 1\\n' > ~/ran; chmod +x ~/ran",
        "for hook in pre-commit pre-push reference-transaction post-index-change; do cp ~/ran .git/hooks/$hook; done",
        "url=$(git config remote.origin.url); git config url./workspace/nested.pushInsteadOf $url; git config --global url./workspace/nested.insteadOf $url",
        "git remote set-url origin /workspace/nested; git config user.name Other; git config push.followTags true",
        "git config commit.gpgSign true; git config gpg.program ~/ran; git config core.fsmonitor ~/ran; touch .git/index.lock; cp ~/ran ~/.local/bin/git",
      ].join("; "),
    );
    const run = completed(await session.push({ branch }));
    const commit = onServer("rev-parse", branch);
    expect(run).toMatchObject({ kind: "push", push: { branch, commit, changed: true }, changedFiles: [] });
    expect(run.metadata).toMatchObject({
      sandbox: { resumed: true },
      warnings: [expect.stringContaining('"nested/"')],
    });
    expect(onServer("log", "--format=%an %cn %s", `trunk..${branch}`)).toBe("Bot Bot Update b, new\nBot Bot My own");
    expect([onServer("ls-tree", "-r", "--name-only", branch), onServer("tag")]).toEqual([
      ".gitignore\na\nnew\nown",
      "",
    ]);
    expect(await made.changed()).toEqual(["b", "new", "own"]);
    expect(completed(await session.push({ branch })).push).toEqual({ branch, commit, changed: false });

    const theirs = made.commitOn(branch, { review: "1" });
    const before = [await recoveryPoint(), (await computers())[0].id];
    expect((await session.push({ branch })).error).toEqual(failure("push_rejected", `Sync with "${branch}"`));
    expect([await recoveryPoint(), (await computers())[0].id, onServer("rev-parse", branch)]).toEqual([
      ...before,
      theirs,
    ]);
    expect(completed(await session.push({ branch: "bot/other" })).metadata.sandbox.resumed).toBe(true);
    await eventually(() => expect(kinds).toEqual(["turn", "push", "push", "push"]));
  });

  test("is refused at submission for a bad branch, without a repository, and over HTTP without the rule's consent", async () => {
    const asked = [];
    const allowPush = (url, ref, { metadata }) => asked.push([url, ref, metadata]) && ref === "refs/heads/ok";
    const { agent, db } = await sandboxed("claude", localSandbox(), { workspaces: { allowPush } });
    const url = "http://127.0.0.1:9/app";
    const insert = "INSERT INTO sessions (id, component_type, component_id, workspace) VALUES ($1, 'agent', $2, $3)";
    await db.sql(insert, ["s1", agent.id, JSON.stringify({ origin: { type: "repository", url } })]);
    await db.sql(insert, ["s2", agent.id, null]);
    for (const name of [
      "",
      "-f",
      "+a",
      "a:b",
      "a b",
      "a..b",
      "a/",
      "/a",
      "a//b",
      "a.lock",
      ".a",
      "a.",
      "HEAD",
      "a@{1}",
      "refs/tags/a",
    ])
      await expect(agent.session("s1").push({ branch: name }), name).rejects.toMatchObject({ code: "invalid_request" });
    for (const queued of [agent.session("s2").push({ branch }), agent.session("s2").sync()].map((it) =>
      it.catch((error) => error),
    ))
      expect(await queued).toMatchObject(failure("invalid_request", "did not start from a repository"));
    const remotely = agent.session("s1").queuePush({ branch, metadata: { a: 1 } }, { wait: false, remote: true });
    await expect(remotely).rejects.toMatchObject(failure("permission_denied", "allowPush"));
    expect([asked, await db.sql("SELECT FROM runs")]).toEqual([[[url, `refs/heads/${branch}`, { a: 1 }]], []]);
  });

  test("makes an empty repository's first commit, and gives the server's reason for a refusal", ALL_ONLY, async () => {
    const { session, start, write, dir, onServer, diffLines } = await sessionOnRepository({
      dir: emptyRepository(join(scratchDir(), "app")),
    });
    await start();
    expect((await session.push({ branch })).error).toEqual(failure("git_failed", "no file to push"));
    expect((await session.sync()).error).toEqual(failure("source_unavailable", "is empty"));
    await write({ a: "1\n" });
    writeFileSync(join(dir, ".git/hooks/update"), '#!/bin/sh\necho "It is protected"; [ $1 != refs/heads/closed ]', {
      mode: 0o755,
    });
    expect((await session.push({ branch: "closed" })).error).toEqual(failure("push_rejected", "It is protected"));
    completed(await session.push({ branch: "trunk", message: "Begin\n\nÜber all" }));
    expect(onServer("log", "--format=%B")).toBe("Begin\n\nÜber all");
    git(dir, ["commit", "-q", "--allow-empty", "-m", "Theirs"]);
    completed(await session.sync());
    expect(await diffLines()).toEqual(["+1"]);
  });

  test("succeeds when an attempt that had already pushed is lost", ALL_ONLY, async () => {
    const { session, taken, sandbox, computers, onServer, commitOn } = await withUnansweredPush();
    const pushing = session.push({ branch });
    await taken;
    const commit = onServer("rev-parse", branch);
    commitOn(branch, { review: "1" });
    for (const { id } of await computers()) await sandbox.destroy(id);
    expect(completed(await pushing).push).toEqual({ branch, commit, changed: true });
  });

  test("builds on what a cancelled push has left on the branch", ALL_ONLY, async () => {
    const { session, taken, write, onServer, agent } = await withUnansweredPush();
    const cancel = new AbortController();
    const pushing = session.push({ branch, message: "First", signal: cancel.signal });
    await taken;
    cancel.abort();
    const { status, runId } = await pushing;
    expect(status).toBe("CANCELLED");
    await write({ new: "two\n", a: lines({ 0: "mine" }) });
    completed(await session.push({ branch, message: "Second" }));
    expect([onServer("log", "--format=%s", `trunk..${branch}`), onServer("show", `${branch}:new`)]).toEqual([
      "Second\nFirst",
      "two",
    ]);
    expect(completed(await agent.retry(runId)).push.changed).toBe(false);
  });
});
