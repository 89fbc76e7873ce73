import { type Limits, MAX_DEPTH, must, type ObjectId, tooLarge } from "./object.js";
import { COLUMN, ObjectTable } from "./object-table.js";
import type { FolderEntry, Tree } from "./tree.js";

/** The most that a row's count of entries can say. It stands for any number from there up. */
const COUNTLESS = 2 ** 32 - 1;

/**
 * Which objects a checkpoint has and which refer to which, without their content. Guest and host each keep one and
 * prune it alike, which is how the guest knows what it need not send. Children always precede their parents.
 */
export class ObjectGraph {
  table = new ObjectTable();
  /** No entry has a higher number for its hard links. */
  highestInode = 0;
  #children = new Uint32Array(64);
  #childCount = 0;
  /** The first and last name in each partial tree, by row. */
  #ranges = new Map<number, [string, string]>();

  copy(): ObjectGraph {
    const copy = new ObjectGraph();
    copy.table = this.table.copy();
    copy.highestInode = this.highestInode;
    copy.#children = this.#children.slice(0, this.#childCount + 1024);
    copy.#childCount = this.#childCount;
    copy.#ranges = new Map(this.#ranges);
    return copy;
  }

  /** The chunk's row, which is added if need be. A tree may name a chunk before its bytes arrive. */
  addChunk(id: ObjectId, length: number): number {
    const known = this.table.find(id);
    if (known === -1) return this.#add(id, length + 1, length);
    must(this.table.get(known, COLUMN.depth) === 0, "a file refers to a tree");
    must(this.table.dataBytes(known) === length, "a file gives the wrong length for a chunk");
    return known;
  }

  /** The tree's row, which is added if need be. Totals count every path, so sharing cannot hide a huge expansion. */
  addTree(id: ObjectId, size: number, { partial, entries }: Tree): number {
    const { table } = this;
    const known = table.find(id);
    if (known !== -1) {
      must(table.get(known, COLUMN.depth) > 0, "a file refers to a tree");
      return known;
    }
    const children: number[] = [];
    for (const entry of entries) {
      if (entry.type === "folder") for (const row of this.#treesOf(entry)) children.push(row);
      else this.highestInode = Math.max(this.highestInode, entry.inode);
      if (entry.type !== "file") continue;
      for (const extent of entry.extents) if (extent.id) children.push(this.addChunk(extent.id, extent.length));
    }
    let bytes = 0;
    let count = entries.length;
    let below = 0;
    for (const child of children) {
      bytes += table.dataBytes(child);
      count += table.get(child, COLUMN.entries);
      below = Math.max(below, table.get(child, COLUMN.depth));
    }
    if (below > MAX_DEPTH) throw tooLarge(`folders are nested more than ${MAX_DEPTH} deep`);

    this.#append(children);
    const row = this.#add(id, size, bytes);
    table.set(row, COLUMN.entries, Math.min(count, COUNTLESS));
    table.set(row, COLUMN.depth, below + 1);
    if (partial) this.#ranges.set(row, [entries[0]?.name ?? "", entries.at(-1)?.name ?? ""]);
    return row;
  }

  /** The file data and the entries at and below a tree that has been added. */
  totalsOf(id: ObjectId): [bytes: number, entries: number] {
    const row = this.table.find(id);
    const entries = this.table.get(row, COLUMN.entries);
    return [this.table.dataBytes(row), entries === COUNTLESS ? Number.POSITIVE_INFINITY : entries];
  }

  /** Roughly the bytes of memory that it takes. */
  get weight(): number {
    return this.table.count * 64 + this.#childCount * 16 + this.#ranges.size * 640;
  }

  /** Refuses a graph that outweighs any real files within the limits, on top of a base that is still in it. */
  checkSize({ maxBytes, maxEntries }: Limits, baseWeight: number): void {
    const most = (maxEntries + maxBytes / 4096 + 1024) * 112;
    must(this.weight - baseWeight <= most, "there are too many objects");
  }

  /** Drops all that the root does not reach, which leaves the root last. Rows from `firstNew` on must be reached. */
  prune(root: number, firstNew: number): void {
    const { table } = this;
    const children = this.#children;
    const reached = new Uint8Array(table.count);
    reached[root] = 1;
    for (let row = root; row >= 0; row--) {
      if (!reached[row]) continue;
      const end = table.get(row, COLUMN.childrenEnd);
      for (let at = row && table.get(row - 1, COLUMN.childrenEnd); at < end; at++) reached[children[at] as number] = 1;
    }
    must(!reached.includes(0, firstNew), "an object belongs to no file or folder");

    const moved = new Uint32Array(table.count);
    this.#childCount = 0;
    for (let row = 0, kept = 0, at = 0; row < table.count; row++) {
      const end = table.get(row, COLUMN.childrenEnd);
      if (reached[row]) {
        moved[row] = kept++;
        for (; at < end; at++) children[this.#childCount++] = moved[children[at] as number] as number;
        table.set(row, COLUMN.childrenEnd, this.#childCount);
      }
      at = end;
    }
    const ranges = [...this.#ranges].filter(([row]) => reached[row]);
    this.#ranges = new Map(ranges.map(([row, range]) => [moved[row] as number, range]));
    table.keep(reached);
  }

  #treesOf({ trees }: FolderEntry): number[] {
    let previous = "";
    return trees.map((id) => {
      const row = this.table.find(id);
      must(row !== -1 && this.table.get(row, COLUMN.depth) > 0, "a folder refers to a tree that is not there");
      const range = this.#ranges.get(row);
      must(trees.length > 1 ? range && range[0] > previous : !range, "a folder's trees overlap or are out of order");
      previous = range?.[1] ?? "";
      return row;
    });
  }

  #append(children: number[]): void {
    const needed = this.#childCount + children.length;
    if (needed > this.#children.length) {
      const grown = new Uint32Array(Math.ceil(needed * 1.5));
      grown.set(this.#children);
      this.#children = grown;
    }
    this.#children.set(children, this.#childCount);
    this.#childCount = needed;
  }

  #add(id: ObjectId, size: number, dataBytes: number): number {
    const row = this.table.add(id, dataBytes);
    this.table.set(row, COLUMN.size, size);
    this.table.set(row, COLUMN.childrenEnd, this.#childCount);
    return row;
  }
}
