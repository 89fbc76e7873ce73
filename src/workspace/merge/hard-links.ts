import { isDeepStrictEqual } from "node:util";
import type { ObjectId } from "../../checkpoint/format/object.js";
import type { TreeEntry } from "../../checkpoint/format/tree.js";
import type { Versions } from "./folders.js";
import { type MergeSide, type TreeSet, treesOf } from "./tree-set.js";

const MAX_INODE = 2 ** 32 - 1;

type Renumber = (inode: number) => number;

/** A side's entry, in which each hard link that differs from the parent's has the number that `renumber` gives. */
async function renumbered(
  trees: TreeSet,
  side: MergeSide,
  [before, entry]: [TreeEntry | undefined, TreeEntry],
  renumber: Renumber,
): Promise<TreeEntry> {
  if (entry.type !== "folder") {
    return entry.inode && !isDeepStrictEqual(before, entry) ? { ...entry, inode: renumber(entry.inode) } : entry;
  }
  const [oldIds, newIds] = [new Set(treesOf(before)), new Set(entry.trees)];
  const unread = [...oldIds].filter((id) => !newIds.has(id)).reverse();
  // The parent's entries, the last first. Both listings ascend, so one part of each is held at a time.
  let old: TreeEntry[] = [];
  const oldEntry = async (name: string): Promise<TreeEntry | undefined> => {
    for (;;) {
      const id = old.length === 0 && unread.pop();
      if (id) old = (await trees.read("parent", id)).entries.toReversed();
      const next = old.at(-1);
      if (!next || next.name > name) return undefined;
      if (old.pop()?.name === name) return next;
    }
  };
  const rewrite = async (id: ObjectId): Promise<ObjectId> => {
    const tree = await trees.read(side, id);
    const entries: TreeEntry[] = [];
    for (const child of tree.entries)
      entries.push(await renumbered(trees, side, [await oldEntry(child.name), child], renumber));
    return isDeepStrictEqual(entries, tree.entries) ? id : trees.add({ ...tree, entries });
  };
  const ids: ObjectId[] = [];
  for (const id of entry.trees) ids.push(oldIds.has(id) ? id : await rewrite(id));
  return { ...entry, trees: ids };
}

/** The numbers of the hard links that one side has made or changed. */
async function changedInodes(trees: TreeSet, side: MergeSide, versions: Versions): Promise<Set<number>> {
  const inodes = new Set<number>();
  const entry = versions[side];
  const note: Renumber = (inode) => {
    inodes.add(inode);
    return inode;
  };
  if (entry) await renumbered(trees, side, [versions.parent, entry], note);
  return inodes;
}

/**
 * Two computers number their hard links apart, so one number may stand for two files, and a restore would give both
 * the content of the first. This gives the edited side new numbers for those, above the `highest` of the draft's.
 */
export async function withDistinctInodes(trees: TreeSet, area: Versions, highest: number): Promise<Versions> {
  const ofDraft = await changedInodes(trees, "draft", area);
  if (ofDraft.size === 0 || !area.edited) return area;
  const ofEdits = [...(await changedInodes(trees, "edited", area))];
  const last = ofEdits.reduce((most, inode) => Math.max(most, inode), highest);
  const fresh = new Map(ofEdits.filter((inode) => ofDraft.has(inode)).map((inode, at) => [inode, last + 1 + at]));
  if (fresh.size === 0) return area;
  const renumber: Renumber = (inode) => {
    const number = fresh.get(inode) ?? inode;
    // Each entry has the full content, so without a number it is only a copy.
    return number > MAX_INODE ? 0 : number;
  };
  return { ...area, edited: await renumbered(trees, "edited", [area.parent, area.edited], renumber) };
}
