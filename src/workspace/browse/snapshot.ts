import { ahead } from "../../checkpoint/format/ahead.js";
import { type ObjectId, WORKSPACE_AREA } from "../../checkpoint/format/object.js";
import type { FileEntry, FolderEntry, SymlinkEntry, TreeEntry } from "../../checkpoint/format/tree.js";
import { TurnholdError } from "../../core/errors.js";
import { shown, textOf } from "./names.js";
import type { ObjectReader } from "./object-reader.js";
import type { TimeSlicer } from "./pace.js";

/** What git would track. */
export type Leaf = FileEntry | SymlinkEntry;

const EMPTY: FolderEntry = { type: "folder", name: "", mode: 0o755, mtime: { seconds: 0n, nanoseconds: 0 }, trees: [] };
const ZERO_BYTES = 1 << 20;

/** Git's rule: a file with a NUL this near its start is binary. */
export const BINARY_PROBE_BYTES = 8000;

export function sizeOf(entry: TreeEntry): number {
  if (entry.type === "file") return entry.extents.reduce((sum, { length }) => sum + length, 0);
  return entry.type === "symlink" ? entry.target.length : 0;
}

export function sameContent(a: TreeEntry | undefined, b: TreeEntry | undefined): boolean {
  if (a?.type === "symlink" && b?.type === "symlink") return a.target === b.target;
  if (a?.type !== "file" || b?.type !== "file") return a === b;
  return (
    a.extents.length === b.extents.length &&
    a.extents.every(({ id, length }, at) => id === b.extents[at]?.id && length === b.extents[at]?.length)
  );
}

export function sameTime(a: TreeEntry | undefined, b: TreeEntry | undefined): boolean {
  return a?.mtime.seconds === b?.mtime.seconds && a?.mtime.nanoseconds === b?.mtime.nanoseconds;
}

export async function gather(pieces: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const all: Uint8Array[] = [];
  for await (const piece of pieces) all.push(piece);
  return Buffer.concat(all);
}

/** The workspace of one checkpoint. It reads only the trees and chunks that it is asked about, and follows no link. */
export class Snapshot {
  readonly root: FolderEntry;
  readonly checkpointId: string | undefined;
  readonly pace: TimeSlicer;
  readonly #objects: ObjectReader;

  /** Without a root it is empty, and can only give the content of entries from elsewhere. */
  constructor(objects: ObjectReader, root = EMPTY, checkpointId?: string) {
    this.root = root;
    this.checkpointId = checkpointId;
    this.pace = objects.pace;
    this.#objects = objects;
  }

  static async open(objects: ObjectReader, rootId: ObjectId, checkpointId: string): Promise<Snapshot> {
    const { entries } = await objects.tree(rootId);
    return new Snapshot(objects, entries.find(({ name }) => name === WORKSPACE_AREA) as FolderEntry, checkpointId);
  }

  /** The entries in one of a folder's trees. */
  async listing(id: ObjectId): Promise<readonly TreeEntry[]> {
    return (await this.#objects.tree(id)).entries;
  }

  async child(folder: TreeEntry | undefined, name: string): Promise<TreeEntry | undefined> {
    const trees = folder?.type === "folder" ? folder.trees : [];
    for (let low = 0, high = trees.length - 1; low <= high; ) {
      const middle = (low + high) >> 1;
      const entries = await this.listing(trees[middle] as ObjectId);
      if (name < (entries[0] as TreeEntry).name) high = middle - 1;
      else if (name > (entries.at(-1) as TreeEntry).name) low = middle + 1;
      else return entries.find((entry) => entry.name === name);
    }
    return undefined;
  }

  async find(names: readonly string[]): Promise<TreeEntry | undefined> {
    let entry: TreeEntry | undefined = this.root;
    for (const name of names) entry &&= await this.child(entry, name);
    return entry;
  }

  async require(names: readonly string[]): Promise<TreeEntry>;
  async require<Type extends TreeEntry["type"]>(
    names: readonly string[],
    type: Type,
  ): Promise<TreeEntry & { type: Type }>;
  async require(names: readonly string[], type?: TreeEntry["type"]): Promise<TreeEntry> {
    const entry = await this.find(names);
    if (!entry) {
      const message = `There is no ${shown(names)} in this checkpoint. List its folder; links are not followed.`;
      throw new TurnholdError("file_not_found", message);
    }
    if (entry.type === (type ?? entry.type)) return entry;
    const problem =
      entry.type === "symlink"
        ? `a link to ${JSON.stringify(textOf(entry.target))}, and links are not followed. Name its target`
        : `a ${entry.type}. Name a ${type}`;
    throw new TurnholdError("invalid_request", `${shown(names)} is ${problem}.`);
  }

  /** A file's bytes or a link's target, from `start` up to `end`. The pieces must not be changed. */
  async *content(leaf: Leaf, start = 0, end = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
    if (leaf.type === "symlink") return yield Buffer.from(leaf.target.slice(start, end), "latin1");
    yield* ahead(piecesOf(leaf, start, end), 3, async ({ id, from, to }) => {
      if (id) return (await this.#objects.chunk(id)).subarray(from, to);
      await this.pace.breathe();
      return Buffer.alloc(to - from);
    });
  }

  /** All of a small file that each turn reads, such as a .gitignore, one character for each byte. */
  async recall({ extents }: FileEntry): Promise<string> {
    let text = "";
    for (const { id, length } of extents) {
      text += id ? (await this.#objects.chunk(id, true)).toString("latin1") : "\0".repeat(length);
    }
    return text;
  }

  async isBinary(leaf: Leaf): Promise<boolean> {
    return (await gather(this.content(leaf, 0, BINARY_PROBE_BYTES))).includes(0);
  }
}

function* piecesOf(
  file: FileEntry,
  start: number,
  end: number,
): Generator<{ id?: ObjectId; from: number; to: number }> {
  let at = 0;
  for (const { id, length } of file.extents) {
    if (at >= end) return;
    const to = Math.min(length, end - at);
    for (let from = Math.max(0, start - at); from < to; from += ZERO_BYTES) {
      yield { id, from, to: Math.min(to, from + ZERO_BYTES) };
    }
    at += length;
  }
}

const MAX_HOLE_BYTES = 4 * 2 ** 30;

/** Holes count against no limit of a checkpoint, so a patch or an archive that spells them out needs its own. */
export function holeLimit(): (leaf: Leaf | undefined, path: string) => void {
  let total = 0;
  return (leaf, path) => {
    for (const { id, length } of leaf?.type === "file" ? leaf.extents : []) total += id ? 0 : length;
    if (total <= MAX_HOLE_BYTES) return;
    throw new TurnholdError(
      "invalid_request",
      `With ${shown([path])}, the files have over 4 GiB of holes. Name a path without them, and read them by range.`,
    );
  };
}
