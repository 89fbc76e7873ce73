import type { GitIdentity } from "../../core/git-identity.js";
import { UPLOADS_PATH } from "../../core/layout.js";
import { fromLatin1, toLatin1 } from "../../guest/protocol/entries.js";
import type { ComputerGit } from "./computer-git.js";
import { GitRefusal, listed } from "./errors.js";
import { PATHS_FROM_INPUT, type ScratchRepository, unmergedPaths } from "./scratch.js";
import { outdatedSubmodules } from "./submodule-work.js";

/** How the session's uncommitted work becomes a commit. */

const MAX_SUBJECT_CHARACTERS = 72;
const MARKER = "^(<{7}|>{7}) ";

const UNDER_WAY = `cd "$1"; if [ -d rebase-merge ] || [ -d rebase-apply ]; then echo rebase
elif [ -d sequencer ]; then echo cherry-pick or revert; elif [ -f MERGE_HEAD ]; then echo merge; cat MERGE_HEAD; fi`;

/** Of the paths that it reads, prints those that nothing has written since the merge. */
const UNTOUCHED = `xargs -0 sh -c 'for path; do [ ! -e "$path" ] && [ ! -L "$path" ] || find "./$path" -prune ! -newer "$0" -print0; done' "$1/MERGE_HEAD"`;

/** Where the repository stands. */
export interface RepositoryPosition {
  /** Absent for a detached HEAD. */
  branch: string | undefined;
  /** HEAD, unless that has no commit yet, and what a merge under way brings. */
  heads: string[];
}

/** What the workspace holds. */
export interface SessionWork extends RepositoryPosition {
  tree: string;
}

export interface Authorship {
  identity: GitIdentity;
  /** In seconds. */
  date: number;
}

export function authorVariables({ identity: { name, email }, date }: Authorship): Record<string, string> {
  const fields = Object.entries({ NAME: name, EMAIL: email, DATE: `@${date} +0000` });
  return Object.fromEntries(
    ["AUTHOR", "COMMITTER"].flatMap((role) => fields.map(([field, value]) => [`GIT_${role}_${field}`, value])),
  );
}

/** Whom git in the workspace takes for the author. */
export async function configuredIdentity(git: ComputerGit): Promise<GitIdentity> {
  const [, name = "", email = ""] = /^(.*) <(.*)>/.exec(fromLatin1(await git.run(["var", "GIT_AUTHOR_IDENT"]))) ?? [];
  return { name, email };
}

/** Refuses a repository that is in the middle of something other than a merge. */
export async function positionOf({ real, realGitDir }: ScratchRepository): Promise<RepositoryPosition> {
  const [underWay, ...merged] = (await real.sh(UNDER_WAY, [realGitDir])).split("\n");
  if (underWay && underWay !== "merge")
    throw new GitRefusal(
      "git_failed",
      `The workspace is in the middle of a ${underWay}. Have a turn finish or abort it.`,
    );
  const ref = await real.ask(["symbolic-ref", "--quiet", "HEAD"]);
  const head = await real.commitOf("HEAD");
  return { branch: ref && fromLatin1(ref).replace(/^refs\/heads\//, ""), heads: head ? [head, ...merged] : [] };
}

/**
 * A file is resolved once it has no markers. One that never had any, such as a binary or a link, must be written, deleted
 * or staged. A submodule must be staged, since its folder tells nothing.
 */
async function unresolvedIn(
  { git, real, realGitDir }: ScratchRepository,
  { heads, tree }: SessionWork,
): Promise<string[]> {
  const unmerged = await unmergedPaths(real);
  const isMerging = heads.length > 1;
  if (unmerged.length === 0 && !isMerging) return [];
  // Markers that a side already had, as in a test's data, are no conflict.
  let marked: string[] | undefined;
  for (const head of heads) {
    const args = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", `-G${MARKER}`, head, tree];
    const paths = new Set(await git.list(args));
    marked = (marked ?? [...paths]).filter((path) => paths.has(path));
  }
  const input = unmerged.map((path) => `${path}\0`).join("");
  const untouched = isMerging && input ? (await real.sh(UNTOUCHED, [realGitDir], input)).split("\0") : [];
  const stages = input ? await real.list(["ls-files", "--unmerged", "-z"]) : [];
  const submodules = stages.flatMap((entry) => /^160000 .*?\t(.+)$/s.exec(entry)?.[1] ?? []);
  return [
    ...new Set([...(marked ?? []), ...submodules, ...untouched.filter(Boolean).map((path) => path.slice(2))]),
  ].sort();
}

/** Reads the workspace as `git add -A` would, and changes nothing. Refuses conflicts that are not resolved. */
export async function readWork(scratch: ScratchRepository, position: RepositoryPosition): Promise<SessionWork> {
  const { real, staging, realGitDir } = scratch;
  await staging.sh('[ ! -f "$1/index" ] || cp -p "$1/index" "$GIT_INDEX_FILE"', [realGitDir]);
  // Git would record only a commit's id for each, which nobody else could fetch.
  const untracked = await real.list(["ls-files", "-z", "--others", "--exclude-standard"]);
  const nested = untracked.filter((path) => path.endsWith("/"));
  if (nested.length > 0)
    real.turn.attempt.report.warn(
      `Not committed, since each is a repository of its own: ${listed(nested.map(fromLatin1))}`,
    );
  const excluded = [...nested, ...(await outdatedSubmodules(real)).map(toLatin1)];
  const input = [".", ...excluded.map((path) => `:(exclude,literal)${path}`)].map((path) => `${path}\0`).join("");
  await staging.run(["add", "--all", ...PATHS_FROM_INPUT], { input });
  await staging.run(["reset", "--quiet", "--", UPLOADS_PATH]);
  const work = { ...position, tree: await staging.run(["write-tree"]) };
  const unresolved = (await unresolvedIn(scratch, work)).map(fromLatin1);
  if (unresolved.length === 0) return work;
  throw new GitRefusal(
    "merge_conflict",
    `The workspace has conflicts that are not resolved, in ${listed(unresolved)}. Have a turn resolve them, and stage a submodule, or a file that is to stay as it is.`,
  );
}

async function defaultMessage(
  { git, real, realGitDir }: ScratchRepository,
  work: SessionWork,
  parent?: string,
): Promise<string> {
  if (work.heads.length > 1)
    return fromLatin1(await real.sh('head -n 1 "$1/MERGE_MSG" 2> /dev/null || :', [realGitDir])) || "Merge";
  const list = parent ? ["diff-tree", "-r", "-z", "--name-only", parent] : ["ls-tree", "-r", "-z", "--name-only"];
  const paths = (await git.list([...list, work.tree])).map(fromLatin1);
  const named = `Update ${paths.join(", ")}`;
  if (paths.length > 0 && named.length <= MAX_SUBJECT_CHARACTERS && !/\p{Cc}/u.test(named)) return named;
  return `Update ${paths.length} ${paths.length === 1 ? "file" : "files"}`;
}

export function makeCommit(
  git: ComputerGit,
  tree: string,
  parents: string[],
  message: string,
  by: Authorship,
): Promise<string> {
  const input = toLatin1(`${message.toWellFormed().trim()}\n`);
  return git.run(["commit-tree", ...parents.flatMap((parent) => ["-p", parent]), tree], {
    input,
    env: authorVariables(by),
  });
}

/**
 * The commit that holds the work, which is a new one only if need be. No ref moves. Undefined if there is neither a commit
 * nor a file. `follows` is one more parent, whose content the work replaces.
 */
export async function commitOfWork(
  scratch: ScratchRepository,
  work: SessionWork,
  { by, message, follows }: { by: Authorship; message?: string | undefined; follows?: string | undefined },
): Promise<string | undefined> {
  const { git } = scratch;
  const parents = follows ? [follows] : [];
  for (const head of work.heads.toReversed())
    if (!follows || !(await git.contains(follows, head))) parents.unshift(head);
  const [first] = parents;
  if (!first && (await git.run(["ls-tree", work.tree])) === "") return undefined;
  if (parents.length === 1 && (await git.run(["rev-parse", `${first}^{tree}`])) === work.tree) return first;
  return makeCommit(git, work.tree, parents, message ?? (await defaultMessage(scratch, work, first)), by);
}

/** After `keepObjects`: leaves the repository as `git commit` would have. No file of the workspace changes. */
export async function advanceTo(
  { real, staging, realGitDir }: ScratchRepository,
  work: SessionWork,
  commit: string,
): Promise<void> {
  // A git that was killed with its turn may have left the lock.
  await staging.sh('mv -f "$GIT_INDEX_FILE" "$1/index"; rm -f "$1/index.lock"', [realGitDir]);
  if (commit === work.heads[0]) return;
  await real.run(["update-ref", "--create-reflog", "-m", "commit: what was uncommitted", "HEAD", commit]);
  // Which also ends a merge that was under way.
  await real.run(["reset", "--quiet"]);
}
