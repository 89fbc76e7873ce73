import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { collect, completed } from "./support/agents.js";
import { commit, git, gitBackend, newRepository } from "./support/git.js";
import { addCommits, sessionOnRepository } from "./support/git-runs.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

needsPrograms("git");

const STATE = [
  "git status --short --branch; git rev-parse HEAD; git describe; git branch -avv; git config --get-regexp '^branch'",
  "git submodule status; cat a */code; ls",
].join("; ");

describeLocal("a session that starts from an environment at another commit", () => {
  test("has the repository of a fresh clone, and keeps only what git does not track", ALL_ONLY, async () => {
    const dir = newRepository({ a: "1\n", ".gitignore": "*.log\n" });
    const lib = join(dirname(dir), "lib");
    git(dirname(dir), ["init", "-qb", "trunk", lib]);
    commit(lib, { code: "1\n" });
    git(dirname(dir), ["clone", "-q", lib, "other"]);
    const addLib = (path, url = "../lib") =>
      git(dir, ["-c", "protocol.file.allow=always", "submodule", "add", "-q", url, path]);
    addCommits(dir, 60);
    for (const path of ["moved", "gone"]) addLib(path);
    commit(dir, {});
    git(dir, ["tag", "-am", "One", "v1"]);
    const { agent, url, turn } = await sessionOnRepository({ dir });
    const setup = "echo changed | tee a > moved/code; touch deps.log; git branch stray";
    const cached = { repository: url, setup, refresh: "rm deps.log", cache: true };
    await agent.prepare(cached);

    git(dir, ["checkout", "-qb", "topic"]);
    commit(lib, { code: "2\n" });
    git(join(dir, "moved"), ["pull", "-q"]);
    git(dir, ["rm", "-q", "gone"]);
    addLib("added", "../other");
    commit(dir, { a: "2\n" });
    git(dir, ["tag", "-am", "Two", "v2"]);
    addCommits(dir, 70);
    git(dir, ["checkout", "-q", "trunk"]);
    for (const ref of ["topic", "v2"]) {
      const stateOf = async (sessionId, workspace) =>
        (
          await turn(`$ ${STATE}; git -C added fetch -q && echo reached`, {
            sessionId,
            workspace: { ...workspace, ref },
          })
        ).tools.at(-1).result;
      const fresh = await stateOf(`fresh-${ref}`, { repository: url });
      expect(fresh).toMatch(/reached$/);
      expect(await stateOf(`cached-${ref}`, cached)).toBe(fresh);
    }
  });

  test("shows the progress of a fetch from a slow server", ALL_ONLY, async () => {
    const dir = newRepository({ a: "1\n" });
    let delayMs = 0;
    const intercept = (request, response) =>
      request.method === "POST" && setTimeout(() => gitBackend(dirname(dir), request, response), delayMs);
    const { agent, url } = await sessionOnRepository({ dir, intercept });
    const workspace = { repository: url, cache: true };
    await agent.prepare(workspace);
    commit(dir, { a: "2\n" });
    delayMs = 600;
    const events = await collect(agent.stream("Begin", { workspace }));
    expect(events.at(-1).metadata.preparedEnvironment.refreshed).toBe(true);
    expect(events).toContainEqual(expect.objectContaining({ type: "WorkspaceProgress", stage: "fetch" }));
  });

  test("is at the commit that it asked for, though the branch has moved since", ALL_ONLY, async () => {
    const dir = newRepository({ a: "1\n" });
    let listings = Number.NEGATIVE_INFINITY;
    // The first listing is the host's, which finds the commit.
    const intercept = ({ url }) => void (url.includes("/info/refs") && ++listings === 2 && commit(dir, { a: "3\n" }));
    const { agent, url, turn } = await sessionOnRepository({ dir, intercept });
    const workspace = { repository: url, setup: "true", cache: true };
    await agent.prepare(workspace);
    const asked = commit(dir, { a: "2\n" });
    listings = 0;
    const run = completed(await turn("$ git rev-parse HEAD origin/trunk; cat a", { workspace }));
    expect([run.tools.at(-1).result.trim(), git(dir, ["show", "HEAD:a"])]).toEqual([`${asked}\n${asked}\n2`, "3"]);
  });
});
