import { rm, symlink } from "node:fs/promises";
import { attempted, type Git, linesOf, textOf } from "./git.js";
import { placeIn, writeIn } from "./new-repository.js";
import type { IndexEntry, WorkTree } from "./work-tree.js";

const pathsOf = (entries: IndexEntry[]): string => entries.map(({ path }) => `${path}\0`).join("");

/** What `git add --intent-to-add` has named. No listing marks them, so they are found by their absence from a diff. */
async function intended({ git, index }: WorkTree): Promise<IndexEntry[]> {
  const emptyId = async (type: string): Promise<string> => textOf(await git("hash-object", "-t", type, "--stdin"));
  const emptyBlob = await emptyId("blob");
  const empty = index.filter(({ id, stage, mode }) => id === emptyBlob && stage === "0" && mode !== "160000");
  if (empty.length === 0) return [];
  const flags = ["--cached", "--ita-invisible-in-index", "--relative", "--name-only", "-z"];
  const staged = new Set(linesOf(await git("diff-index", ...flags, await emptyId("tree")), "\0"));
  return empty.filter(({ path }) => !staged.has(path));
}

/**
 * Gives the new repository in `dir`, which has its objects, the work tree's staged changes, conflicts and flags. The
 * file itself is not copied: it may be split, and its caches name ignored files and paths of this host.
 */
export async function copyIndex(from: WorkTree, copy: Git, dir: string): Promise<void> {
  const promised = new Set(await intended(from));
  const staged = from.index.filter((entry) => !promised.has(entry));
  const lines = staged.map(({ mode, id, stage, path }) => `${mode} ${id} ${stage}\t${path}\0`);
  await copy.fed(lines.join(""), "update-index", "-z", "--index-info");

  if (promised.size > 0) {
    for (const { path, mode } of promised) {
      await writeIn(dir, path, "", mode === "100755" ? 0o755 : 0o644);
      if (mode === "120000") await rm(placeIn(dir, path)).then(() => symlink("-", placeIn(dir, path)));
    }
    const add = ["--literal-pathspecs", "add", "-N", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"];
    await copy.fed(pathsOf([...promised]), ...add);
  }
  for (const [flag, tags] of Object.entries({ "--skip-worktree": /s/i, "--assume-unchanged": /[a-z]/ })) {
    const marked = from.index.filter(({ tag, stage }) => stage === "0" && tags.test(tag));
    if (marked.length > 0) await copy.fed(pathsOf(marked), "update-index", flag, "-z", "--stdin");
  }
  // For the index's cache of trees, without which each `git status` reads them all. It fails while there are conflicts.
  await attempted(copy("write-tree", "--missing-ok"));
}
