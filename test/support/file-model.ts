// A computer's files as a flat map, random edits to them, and their merge as the docs state it, path by path.
import fc from "fast-check";
import { idOf } from "../../src/checkpoint/format/object.js";
import { encodeTree, splitListing } from "../../src/checkpoint/format/tree.js";
import { capture, chunk, extent } from "./captures.js";

interface Node {
  type: "file" | "symlink" | "folder";
  mode: number;
  data: string;
  time: number;
  inode: number;
}

/** By path, which begins with the area. */
export type Files = Map<string, Node>;

const FOLDER: Node = { type: "folder", mode: 0o755, data: "", time: 0, inode: 0 };
const FILE: Node = { ...FOLDER, type: "file", mode: 0o644 };
const AREAS = ["home", "workspace"];
export const NO_FILES: Files = new Map(AREAS.map((area) => [area, FOLDER]));

const parentOf = (path: string) => path.slice(0, Math.max(0, path.lastIndexOf("/")));

function remove(files: Files, path: string) {
  if (files.get(path)?.type === "folder")
    for (const it of files.keys()) if (it.startsWith(`${path}/`)) files.delete(it);
  files.delete(path);
}

function put(files: Files, path: string, node: Node) {
  if (files.get(parentOf(path))?.type !== "folder") put(files, parentOf(path), FOLDER);
  remove(files, path);
  files.set(path, node);
}

/** In place, and so for all its names. */
function change(files: Files, path: string, fields: Partial<Node>) {
  const inode = files.get(path)?.inode;
  for (const [it, node] of files)
    if (it === path || (inode && node.inode === inode)) files.set(it, { ...node, ...fields });
}

/** Numbered as a guest does it, so that two sides take the same numbers. */
function link(files: Files, from: string, to: string) {
  const inode = files.get(from).inode || Math.max(...[...files.values()].map((node) => node.inode)) + 1;
  const node = { ...files.get(from), inode };
  files.set(from, node);
  put(files, to, node);
}

const area = fc.constantFrom(...AREAS);
const names = fc.array(fc.constantFrom("a", "b", "c", "d"), { minLength: 1, maxLength: 3 });
const kinds = [
  "write",
  "write",
  "write",
  "symlink",
  "mkdir",
  "remove",
  "chmod",
  "touch",
  "link",
  "link",
  "fill",
  "thin",
];
export const edits = fc.array(
  fc.record({ kind: fc.constantFrom(...kinds), area, names, n: fc.nat(2), pick: fc.nat(999), isOld: fc.boolean() }),
  { minLength: 1, maxLength: 6, size: "max" },
);

export function edited(before: Files, script, time: number): Files {
  const files = new Map(before);
  for (const { kind, area, names, n, pick, isOld } of script) {
    const present = [...files.keys()].filter((path) => path.startsWith(`${area}/`));
    const few = present.filter((path) => !path.includes("many") || path.endsWith("77"));
    const path = (isOld && few[pick % few.length]) || [area, ...names].join("/");
    const leaves = few.filter((it) => files.get(it).type !== "folder");
    const data = `data ${n} ${pick % 2}`;
    if (kind === "write" && files.get(path)?.type === "file") change(files, path, { data, time });
    else if (kind === "write") put(files, path, { ...FILE, data, time });
    else if (kind === "symlink") put(files, path, { ...FILE, type: "symlink", mode: 0o777, data, time });
    else if (kind === "mkdir") put(files, path, { ...FOLDER, time });
    else if (kind === "remove") remove(files, path);
    else if (kind === "chmod") change(files, path, { mode: [0o644, 0o700, 0o755][n] });
    else if (kind === "touch") change(files, path, { time });
    else if (kind === "link" && leaves.length > 0) link(files, leaves[pick % leaves.length], path);
    // Enough for a listing of several parts.
    else if (kind === "fill")
      for (let at = 0; at < 700; at++) put(files, `${area}/d/many${n * 400 + at}`, { ...FILE, data: "many", time });
    else if (kind === "thin")
      for (const it of present) if (it.includes("many") && it < `${area}/d/many${pick}` === isOld) remove(files, it);
  }
  return files;
}

export const stateOf = (node: Node | undefined) => node && `${node.type} ${node.mode} ${node.data}`;

export function mergeModel(parent: Files, draft: Files, later: Files) {
  const merged: Files = new Map();
  const conflicts = new Set<string>();
  const fromLater = [];
  for (const path of new Set([...draft.keys(), ...later.keys(), ...parent.keys()])) {
    const [was, ours, theirs] = [parent, draft, later].map((files) => stateOf(files.get(path)));
    if (ours !== was && theirs !== was && ours !== theirs) conflicts.add(path);
    const node = (theirs === was ? draft : later).get(path);
    if (node) merged.set(path, node);
    if (node && theirs !== was) fromLater.push(path);
  }
  const isOrphan = (path) => !AREAS.includes(path) && merged.get(parentOf(path))?.type !== "folder";
  for (const path of merged.keys()) if (isOrphan(path)) conflicts.add(path);
  for (let path of fromLater) {
    for (; isOrphan(path); path = parentOf(path)) merged.set(parentOf(path), later.get(parentOf(path)));
  }
  for (const path of [...merged.keys()].sort()) if (isOrphan(path)) merged.delete(path);
  return { merged, conflicts };
}

/** A full capture. */
export function captureOf(files: Files) {
  const objects = new Map<string, Buffer>();
  const add = (object: Buffer) => objects.set(idOf(object), object) && object;
  const children = new Map<string, string[]>([...files.keys()].map((path) => [path, []]));
  for (const path of [...files.keys()].sort()) children.get(parentOf(path))?.push(path);
  function entryAt(path: string) {
    const { type, mode, data, time, inode } = files.get(path);
    const common = {
      type,
      mode,
      inode,
      name: path.split("/").at(-1),
      mtime: { seconds: BigInt(time), nanoseconds: 0 },
    };
    if (type === "symlink") return { ...common, target: data };
    if (type === "file") return { ...common, extents: [extent(add(chunk(data)))] };
    return { ...common, trees: splitListing(children.get(path).map(entryAt)).map((it) => idOf(add(encodeTree(it)))) };
  }
  const areas = AREAS.map(entryAt);
  return capture([...objects.values()], areas);
}

/** What a stored checkpoint holds, read through an `ObjectReader`. */
export async function filesIn(reader, root): Promise<Files> {
  const files: Files = new Map();
  async function take(entry, path) {
    const { type, mode, inode = 0, mtime, target = "" } = entry;
    const data = type === "file" ? (await reader.chunk(entry.extents[0].id)).toString() : target;
    files.set(path, { type, mode, inode, data, time: Number(mtime.seconds) });
    for (const id of entry.trees ?? []) {
      for (const child of (await reader.tree(id)).entries) await take(child, `${path}/${child.name}`);
    }
  }
  for (const entry of (await reader.tree(root)).entries) if (AREAS.includes(entry.name)) await take(entry, entry.name);
  return files;
}
