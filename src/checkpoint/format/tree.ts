import { Cursor } from "./cursor.js";
import { ID_BYTES, MAX_CHUNK_BYTES, MAX_TREE_BYTES, must, type ObjectId, TREE, tooLarge } from "./object.js";

/** A stretch of a file: a chunk's bytes, or zeros if it has no id. */
export interface Extent {
  length: number;
  id?: ObjectId;
}

export interface Timestamp {
  seconds: bigint;
  nanoseconds: number;
}

/** Names and targets are bytes, one character each, since Linux does not promise UTF-8. */
interface Common {
  name: string;
  mode: number;
  mtime: Timestamp;
}

/** Entries of one area with the same `inode`, other than 0, are hard links. Each describes the content in full. */
export type FileEntry = Common & { type: "file"; inode: number; extents: Extent[] };
export type SymlinkEntry = Common & { type: "symlink"; inode: number; target: string };
export type FolderEntry = Common & { type: "folder"; trees: ObjectId[] };
export type TreeEntry = FileEntry | SymlinkEntry | FolderEntry;

export interface Tree {
  /** True if this is one of several trees that list one folder. */
  partial: boolean;
  entries: TreeEntry[];
}

const TYPES = { file: 1, folder: 2, symlink: 3 } as const;
const MIN_INNER_EXTENT = 512;
const MIN_PART_ENTRIES = 64;
const MAX_TREE_ENTRIES = 4096;
const MAX_PART_BYTES = 1 << 20;

function encodedLength(entry: TreeEntry): number {
  const common = 16 + entry.name.length;
  if (entry.type === "folder") return common + 4 + entry.trees.length * ID_BYTES;
  if (entry.type === "symlink") return common + 6 + entry.target.length;
  return entry.extents.reduce((sum, { id }) => sum + (id ? 4 + ID_BYTES : 12), common + 8);
}

export function encodeTree({ partial, entries }: Tree): Buffer {
  const length = entries.reduce((sum, entry) => sum + encodedLength(entry), 2);
  if (length > MAX_TREE_BYTES) throw tooLarge("one file or folder has too many parts");
  // Not from the shared pool: the guest keeps trees, and each would pin a slab of garbage.
  const out = new Cursor(Buffer.allocUnsafeSlow(length)).putU8(TREE).putU8(Number(partial));
  for (const entry of entries) {
    out.putU8(TYPES[entry.type]).putU8(entry.name.length).putText(entry.name);
    out.putU16(entry.mode).putI64(entry.mtime.seconds).putU32(entry.mtime.nanoseconds);
    if (entry.type === "folder") {
      out.putU32(entry.trees.length).putText(entry.trees.join(""));
    } else if (entry.type === "symlink") {
      out.putU32(entry.inode).putU16(entry.target.length).putText(entry.target);
    } else {
      out.putU32(entry.inode).putU32(entry.extents.length);
      for (const { id, length } of entry.extents) {
        if (id) out.putU32(length).putText(id);
        else out.putU32(0).putI64(BigInt(length));
      }
    }
  }
  return out.bytes;
}

/** Names decide where a long listing is cut, so that one more file changes one part and not all that follow. */
function endsPart(name: string): boolean {
  let sum = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) sum = Math.imul(sum ^ name.charCodeAt(at), 0x01000193);
  return (sum & 0xff) === 0;
}

/** Cuts a folder's sorted entries into trees. An empty folder has none. */
export function splitListing(entries: TreeEntry[]): Tree[] {
  const parts: TreeEntry[][] = [];
  let start = 0;
  let bytes = 0;
  entries.forEach((entry, at) => {
    bytes += encodedLength(entry);
    const full = bytes >= MAX_PART_BYTES || at + 1 - start === MAX_TREE_ENTRIES;
    const cut = full || (at - start >= MIN_PART_ENTRIES && endsPart(entry.name));
    if (!cut && at < entries.length - 1) return;
    parts.push(entries.slice(start, at + 1));
    start = at + 1;
    bytes = 0;
  });
  return parts.map((part) => ({ partial: parts.length > 1, entries: part }));
}

function decodeExtents(input: Cursor): Extent[] {
  const extents: Extent[] = [];
  let size = 0;
  for (let left = input.u32(); left > 0; left--) {
    const length = input.u32();
    must(length <= MAX_CHUNK_BYTES, "a chunk is too long");
    const extent = length ? { length, id: input.text(ID_BYTES) } : { length: Number(input.i64()) };
    // Otherwise a few repeated trees could describe billions of one-byte writes.
    must(extent.length >= (left > 1 ? MIN_INNER_EXTENT : 1), "a file is cut too finely");
    must(length || extents.length === 0 || extents.at(-1)?.id, "a hole follows a hole");
    size += extent.length;
    extents.push(extent);
  }
  must(size <= Number.MAX_SAFE_INTEGER, "a file is too long");
  return extents;
}

function decodeEntry(input: Cursor): TreeEntry {
  const type = input.u8();
  const name = input.text(input.u8());
  must(name && name !== "." && name !== ".." && !name.includes("/") && !name.includes("\0"), "a name is not valid");
  const mode = input.u16();
  const mtime = { seconds: input.i64(), nanoseconds: input.u32() };
  must(mode <= 0o7777 && mtime.nanoseconds < 1e9, "a mode or a time is not valid");
  if (type === TYPES.file)
    return { type: "file", name, mode, mtime, inode: input.u32(), extents: decodeExtents(input) };
  if (type === TYPES.folder) {
    const trees: ObjectId[] = [];
    for (let left = input.u32(); left > 0; left--) trees.push(input.text(ID_BYTES));
    return { type: "folder", name, mode, mtime, trees };
  }
  must(type === TYPES.symlink, "an entry is of an unknown type");
  const inode = input.u32();
  const target = input.text(input.u16());
  must(target && target.length < 4096 && !target.includes("\0"), "a link's target is not valid");
  return { type: "symlink", name, mode, mtime, inode, target };
}

/** Decodes a tree, and checks all that can be checked without seeing other objects. */
export function decodeTree(object: Buffer): Tree {
  const input = new Cursor(object);
  must(input.u8() === TREE, "an object is not a tree");
  const flags = input.u8();
  must(flags <= 1, "a tree has unknown flags");
  const entries: TreeEntry[] = [];
  let previous = "";
  do {
    const entry = decodeEntry(input);
    must(entry.name > previous, "names are repeated or out of order");
    previous = entry.name;
    must(entries.push(entry) <= MAX_TREE_ENTRIES, "a tree has too many entries");
  } while (!input.done);
  return { partial: flags === 1, entries };
}
