import { idOf, type ObjectId } from "../../checkpoint/format/object.js";
import { decodeTree, encodeTree, type Tree, type TreeEntry } from "../../checkpoint/format/tree.js";
import type { ObjectReader } from "../browse/object-reader.js";
import type { TimeSlicer } from "../browse/pace.js";

export type MergeSide = "parent" | "draft" | "edited";

/** The trees of the three checkpoints of a merge, and those that it makes. */
export class TreeSet {
  readonly pace: TimeSlicer;
  readonly #readers: Record<MergeSide, ObjectReader>;
  readonly #made = new Map<ObjectId, Buffer>();

  constructor(readers: Record<MergeSide, ObjectReader>) {
    this.#readers = readers;
    this.pace = readers.draft.pace;
  }

  /** One of that side's trees, or one that was added. */
  async read(side: MergeSide, id: ObjectId): Promise<Tree> {
    await this.pace.breathe();
    const made = this.#made.get(id);
    return made ? decodeTree(made) : this.#readers[side].tree(id);
  }

  async entries(side: MergeSide, ids: readonly ObjectId[]): Promise<TreeEntry[]> {
    const entries: TreeEntry[] = [];
    for (const id of ids) entries.push(...(await this.read(side, id)).entries);
    return entries;
  }

  add(tree: Tree): ObjectId {
    const object = encodeTree(tree);
    const id = idOf(object);
    this.#made.set(id, object);
    return id;
  }
}

export const treesOf = (entry: TreeEntry | undefined): readonly ObjectId[] =>
  entry?.type === "folder" ? entry.trees : [];
