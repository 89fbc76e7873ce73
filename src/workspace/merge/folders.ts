import { isDeepStrictEqual } from "node:util";
import type { ObjectId } from "../../checkpoint/format/object.js";
import { type FolderEntry, splitListing, type TreeEntry } from "../../checkpoint/format/tree.js";
import { joinPath } from "../browse/names.js";
import { sameContent } from "../browse/snapshot.js";
import { MAX_HELD_BYTES, weightOf } from "../diff/walk.js";
import { type MergeSide, type TreeSet, treesOf } from "./tree-set.js";

/** One path, as each side has it. */
export type Versions = Record<MergeSide, TreeEntry | undefined>;

/** Each side's parts of a listing, up to a part that all three share or to the end. */
type Stretch = Record<MergeSide, ObjectId[]> & { shared?: ObjectId };

const SIDES: readonly MergeSide[] = ["parent", "draft", "edited"];

/** Apart from its times, its hard links and, for a folder, its entries. */
function isAlike(a: TreeEntry | undefined, b: TreeEntry | undefined): boolean {
  return a?.mode === b?.mode && ((a?.type === "folder" && b?.type === "folder") || sameContent(a, b));
}

/** Names ascend across a folder's parts, so what lies between two shared parts can be merged by itself. */
function stretchesOf(versions: Versions): Stretch[] {
  const lists = SIDES.map((side) => new Set(treesOf(versions[side])));
  const stretches: Stretch[] = [];
  for (const side of SIDES) {
    let at = 0;
    const stretch = (): Stretch => (stretches[at] ??= { parent: [], draft: [], edited: [] });
    for (const id of treesOf(versions[side])) {
      if (lists.every((list) => list.has(id))) {
        stretch().shared = id;
        at++;
      } else stretch()[side].push(id);
    }
  }
  return stretches;
}

/**
 * A three-way merge of one area, path by path. It opens only the folders that both sides have touched, and reads no
 * file. Where the two have changed a path in different ways, the edited side wins, and `onConflict` is told.
 */
export class FolderMerge {
  readonly #trees: TreeSet;
  readonly #onConflict: (path: string) => void;
  #heldBytes = 0;
  #conflicts = 0;

  constructor(trees: TreeSet, onConflict: (path: string) => void = () => {}) {
    this.#trees = trees;
    this.#onConflict = onConflict;
  }

  async entry(versions: Versions, path = ""): Promise<TreeEntry | undefined> {
    const { parent, draft, edited } = versions;
    if (isDeepStrictEqual(parent, edited) || isDeepStrictEqual(draft, edited)) return draft;
    if (isDeepStrictEqual(parent, draft)) return edited;
    const chosen = this.#choose(versions, path);
    const folder = [chosen, edited, draft].find((entry): entry is FolderEntry => entry?.type === "folder");
    if (!folder || (chosen !== folder && parent?.type !== "folder")) return chosen;
    if (chosen === folder) return this.#folder(versions, folder, path);

    // One side has removed the folder. Whatever the merge leaves in it is the other side's work.
    const known = this.#conflicts;
    const left = await this.#folder(versions, folder, path);
    if (left?.type !== "folder" || left.trees.length === 0) return chosen;
    const side = folder === edited ? "edited" : "draft";
    const unnamed = this.#conflicts === known ? await this.#trees.entries(side, left.trees.slice(0, 1)) : [];
    for (const { name } of unnamed) this.#conflict(joinPath(path, name));
    return side === "edited" ? left : chosen;
  }

  #conflict(path: string): void {
    this.#conflicts++;
    this.#onConflict(path || ".");
  }

  /** Which side decides what the path itself is. */
  #choose({ parent, draft, edited }: Versions, path: string): TreeEntry | undefined {
    if (isAlike(parent, edited) || isAlike(draft, edited)) return draft;
    if (!isAlike(parent, draft)) this.#conflict(path);
    return edited;
  }

  async #folder(versions: Versions, folder: FolderEntry, path: string): Promise<TreeEntry | undefined> {
    const stretches = stretchesOf(versions);
    const partial = stretches.some(({ shared }) => shared);
    const trees: ObjectId[] = [];
    for (const stretch of stretches) {
      const entries = await this.#stretch(stretch, path);
      if (!entries) {
        this.#conflict(path);
        return versions.edited;
      }
      for (const tree of splitListing(entries)) trees.push(this.#trees.add(partial ? { ...tree, partial } : tree));
      if (stretch.shared) trees.push(stretch.shared);
    }
    if (!partial || trees.length > 1) return { ...folder, trees };
    // The format has a folder's only tree say so.
    const entries = await this.#trees.entries("draft", trees);
    return { ...folder, trees: [this.#trees.add({ partial: false, entries })] };
  }

  /** Undefined if it is too long to hold in memory. */
  async #stretch(stretch: Stretch, path: string): Promise<TreeEntry[] | undefined> {
    const heldAbove = this.#heldBytes;
    const byName = new Map<string, Versions>();
    try {
      for (const side of SIDES) {
        for (const id of stretch[side]) {
          for (const entry of (await this.#trees.read(side, id)).entries) {
            const known = byName.get(entry.name) ?? { parent: undefined, draft: undefined, edited: undefined };
            byName.set(entry.name, Object.assign(known, { [side]: entry }));
            this.#heldBytes += weightOf(entry);
          }
          if (this.#heldBytes > MAX_HELD_BYTES) return undefined;
        }
      }
      const merged: TreeEntry[] = [];
      for (const [name, versions] of [...byName].sort(([a], [b]) => (a < b ? -1 : 1))) {
        await this.#trees.pace.breathe();
        const entry = await this.entry(versions, joinPath(path, name));
        if (entry) merged.push(entry);
      }
      return merged;
    } finally {
      this.#heldBytes = heldAbove;
    }
  }
}
