import type { ScratchRepository } from "./scratch.js";

/** Git takes an ignored file for one that can be made again, and overwrites it without a word. */

/** Of each path that it reads, prints that path if it exists, or else a file or a link where one of its folders is to be. */
const OCCUPIED = `xargs -0 sh -c 'for path; do at=./$path
  until [ -e "$at" ] || [ -L "$at" ]; do at=\${at%/*}; done
  if [ "$at" = "./$path" ] || [ -L "$at" ] || [ ! -d "$at" ]; then printf "%s\\0" "$at"; fi
done' sh`;

/** The path, and each folder that it is in. */
const withFolders = (path: string): string[] => path.split("/").map((_, at, names) => names.slice(0, at + 1).join("/"));

/** A merge that is yet to be written to the workspace. */
export interface PlannedMerge {
  /** The session's work. Absent if it has none at all. */
  own: string | undefined;
  theirs: string;
  /** Absent if there are conflicts. */
  merged: string | undefined;
}

/** The files that the merge would write, and the session's work does not have. */
async function incoming({ git }: ScratchRepository, { own, theirs, merged }: PlannedMerge): Promise<string[]> {
  if (!own) return git.list(["ls-tree", "-r", "-z", "--name-only", theirs]);
  const differing = (...args: string[]): Promise<string[]> =>
    git.list(["diff-tree", "-r", "-z", "--name-only", "--no-renames", ...args]);
  const added = await differing("--diff-filter=A", own, merged ?? theirs);
  const base = merged ? undefined : await git.ask(["merge-base", own, theirs]);
  if (!base) return added;
  // What the session has deleted comes back only if they have changed it.
  const changed = new Set(await differing(base, theirs));
  return added.filter((path) => changed.has(path));
}

/** After `readWork`: what the workspace holds outside git, and would lose to the merge. In Latin-1. */
export async function overwrittenFiles(scratch: ScratchRepository, merge: PlannedMerge): Promise<string[]> {
  const added = new Set(await incoming(scratch, merge));
  if (added.size === 0) return [];
  // A folder with nothing tracked in it is one entry, however much it holds.
  const others = await scratch.staging.list(["ls-files", "-z", "--others", "--directory", "--no-empty-directory"]);
  const untracked = new Set(others.map((path) => path.replace(/\/$/, "")));
  const replaced = [...untracked].filter((path) => withFolders(path).some((each) => added.has(each)));
  const within = [...added].filter((path) => withFolders(path).some((each) => untracked.has(each)));
  const input = within.map((path) => `${path}\0`).join("");
  const occupied = input ? (await scratch.real.sh(OCCUPIED, [], input)).split("\0").filter(Boolean) : [];
  return [...new Set([...replaced, ...occupied.map((path) => path.slice(2))])].sort();
}
