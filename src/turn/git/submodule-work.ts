import { TurnholdError } from "../../core/errors.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { parseConfig } from "../../workspace/sources/git-config.js";
import { type Declaration, declarationsOf, isPlainPath } from "../../workspace/sources/gitmodules.js";
import { MAX_SUBMODULE_DEPTH } from "../../workspace/sources/submodules.js";
import { quoted } from "../turn-note.js";
import type { ComputerGit } from "./computer-git.js";
import { GitRefusal } from "./errors.js";
import { madeIn } from "./made-here.js";

/** What the agent has done within submodules, which are neither committed nor pushed for it. */

export interface IndexedSubmodule {
  /** In its own superproject. */
  path: string;
  /** What the index records. */
  commit: string;
  git: ComputerGit;
  isCheckedOut: boolean;
}

const CHECKED_OUT = `xargs -0 sh -c 'for path; do if [ -e "$path/.git" ]; then printf 1; else printf 0; fi; done' sh`;

/** What a `.gitmodules` says, by path. `source` is an option of `git config`. */
export async function declaredBy(git: ComputerGit, source: string): Promise<Map<string, Declaration>> {
  const listed = (await git.ask(["config", "--no-includes", source, "--list", "-z"])) ?? "";
  const settings = parseConfig(Buffer.from(listed, "latin1"));
  return declarationsOf(settings.map(([key, value]) => [fromLatin1(key), fromLatin1(value)]));
}

/** Those of one repository's index that are not in conflict. */
export async function submodulesOf(git: ComputerGit): Promise<IndexedSubmodule[]> {
  // By their paths, since the whole index can be longer than what is read of a command's output.
  const paths = [...(await declaredBy(git, "--file=.gitmodules")).keys()];
  const pathspecs = paths.filter(isPlainPath).map((path) => `:(literal)${path}`);
  if (pathspecs.length === 0) return [];
  const entries = (await git.list(["ls-files", "--stage", "-z", "--", ...pathspecs])).flatMap((entry) => {
    const [, commit, name] = /^160000 (\w+) 0\t(.+)$/s.exec(entry) ?? [];
    return commit && name ? [{ commit, name }] : [];
  });
  const present =
    entries.length > 0 ? await git.sh(CHECKED_OUT, [], entries.map(({ name }) => `${name}\0`).join("")) : "";
  return entries.map(({ commit, name }, at) => {
    const path = fromLatin1(name);
    return { path, commit, git: git.with({ dir: `${git.dir}/${path}` }), isCheckedOut: present[at] === "1" };
  });
}

/** Nested ones too, each with its path in `git`. */
async function checkedOutIn(git: ComputerGit, nesting = 0): Promise<IndexedSubmodule[]> {
  const found: IndexedSubmodule[] = [];
  for (const link of nesting < MAX_SUBMODULE_DEPTH ? await submodulesOf(git) : []) {
    if (!link.isCheckedOut) continue;
    const inner = await checkedOutIn(link.git, nesting + 1);
    found.push(link, ...inner.map((each) => ({ ...each, path: `${link.path}/${each.path}` })));
  }
  return found;
}

export async function hasChanges(git: ComputerGit, untracked: "no" | "normal"): Promise<boolean> {
  return (await git.run(["status", "--porcelain", `--untracked-files=${untracked}`, "--ignore-submodules=all"])) !== "";
}

/** Those that a pull or a merge has left behind. To stage one would undo somebody's update of it. */
export async function outdatedSubmodules(git: ComputerGit): Promise<string[]> {
  const paths: string[] = [];
  for (const { path, commit, git: inner, isCheckedOut } of await submodulesOf(git)) {
    const head = isCheckedOut ? await inner.commitOf("HEAD") : undefined;
    if (!head || head === commit) continue;
    if (!(await inner.commitOf(commit)) || (await inner.contains(commit, head))) paths.push(path);
  }
  return paths;
}

/** Warns of changes that a push leaves behind, and refuses one that would name a commit which only this computer has. */
export async function checkSubmodules(git: ComputerGit): Promise<void> {
  for (const { path, git: inner } of await checkedOutIn(git)) {
    if (await hasChanges(inner, "normal"))
      git.turn.attempt.report.warn(`The uncommitted changes in the submodule ${quoted(path)} were not pushed`);
    const unpushed = await inner.list(["rev-list", "--max-count=1000", "HEAD", "--not", "--remotes", "--"]);
    const made = await madeIn(inner);
    if (!unpushed.some((commit) => made.has(commit))) continue;
    throw new GitRefusal(
      "git_failed",
      `The submodule ${quoted(path)} has commits that its own repository lacks, so nobody could check this push out. Have a turn put it back with git submodule update, and make that change in a session of its repository.`,
    );
  }
}

/** Takes the uncommitted changes out of the submodules while `work` moves them. */
export async function withCleanSubmodules<Result>(git: ComputerGit, work: () => Promise<Result>): Promise<Result> {
  const stashed: IndexedSubmodule[] = [];
  for (const link of await checkedOutIn(git)) {
    if (!(await hasChanges(link.git, "no"))) continue;
    await link.git.run(["stash", "push", "--quiet"]);
    stashed.push(link);
  }
  const result = await work();
  for (const { path, git: inner } of stashed) {
    if ((await inner.attempt(["stash", "pop", "--quiet"])).ok) continue;
    throw new TurnholdError(
      "merge_conflict",
      `The uncommitted changes in the submodule ${quoted(path)} conflict with its new commit, so the session is unchanged. Have a turn stash or undo them, and sync again.`,
    );
  }
  return result;
}
