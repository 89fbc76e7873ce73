import { createHash } from "node:crypto";
import {
  BINARY_PROBE_BYTES,
  gather,
  holeLimit,
  type Leaf,
  type Snapshot,
  sameContent,
  sizeOf,
} from "../browse/snapshot.js";
import { coalesced } from "../export/streams.js";
import { binaryHunk } from "./binary-hunk.js";
import { changesBetween, type FileChange, gitMode } from "./changes.js";
import { HunkWriter } from "./hunks.js";
import type { PatchTarget } from "./patch-target.js";
import type { Filter } from "./walk.js";

/** Text is compared in memory. A larger file goes as a binary one does, which is streamed. */
const MAX_TEXT_BYTES = 8 << 20;

/** One side of a changed file. */
interface Blob {
  mode: string | undefined;
  /** Git's own id of the content, by which it checks a binary patch and finds the base of a three-way merge. */
  id: string;
  size: number;
  /** Absent for a binary file. */
  text: string | undefined;
  content(): AsyncIterable<Buffer> | Iterable<Buffer>;
}

const ABSENT: Blob = { mode: undefined, id: "", size: 0, text: "", content: () => [] };

type Content = Pick<Blob, "size" | "content">;

const LFS_VERSION = "version https://git-lfs.github.com/spec/v1\n";

/** What git-lfs makes of a file. An empty one, and a pointer, stay as they are. */
async function lfsPointerOf(file: Content): Promise<Content> {
  const hash = createHash("sha256");
  let start: string | undefined;
  for await (const piece of file.content()) {
    start ??= piece.toString("latin1", 0, LFS_VERSION.length);
    hash.update(piece);
  }
  if (file.size === 0 || start === LFS_VERSION) return file;
  const pointer = Buffer.from(`${LFS_VERSION}oid sha256:${hash.digest("hex")}\nsize ${file.size}\n`);
  return { size: pointer.length, content: () => [pointer] };
}

async function blobOf(snapshot: Snapshot, leaf: Leaf | undefined, hashName: string, inLfs = false): Promise<Blob> {
  if (!leaf) return ABSENT;
  const file = { size: sizeOf(leaf), content: () => snapshot.content(leaf) };
  const { size, content } = inLfs ? await lfsPointerOf(file) : file;
  const hash = createHash(hashName).update(`blob ${size}\0`);
  let text = "";
  for await (const piece of content()) {
    hash.update(piece);
    if (size <= MAX_TEXT_BYTES) text += piece.toString("latin1");
  }
  const isText = size <= MAX_TEXT_BYTES && !text.slice(0, BINARY_PROBE_BYTES).includes("\0");
  return { mode: gitMode(leaf), id: hash.digest("hex"), size, text: isText ? text : undefined, content };
}

const ESCAPES: Record<string, string> = { "\t": "t", "\n": "n", "\r": "r", '"': '"', "\\": "\\" };

function quoted(path: string): string {
  const escaped = path.replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  // Git leaves spaces bare, and then cannot always tell where its own names end.
  return escaped === path && !/ $| \/|\/ | {2}/.test(path) ? path : `"${escaped}"`;
}

async function* filePatch(path: string, a: Blob, b: Blob, writer: HunkWriter): AsyncGenerator<Buffer | string> {
  if (a.id === b.id && a.mode === b.mode) return;
  const [oldName, newName] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  yield `diff --git ${oldName} ${newName}\n`;
  if (!a.mode) yield `new file mode ${b.mode}\n`;
  else if (!b.mode) yield `deleted file mode ${a.mode}\n`;
  else if (a.mode !== b.mode) yield `old mode ${a.mode}\nnew mode ${b.mode}\n`;
  if (a.id === b.id) return;
  const noBlob = "0".repeat((a.id || b.id).length);
  yield `index ${a.id || noBlob}..${b.id || noBlob}${a.mode === b.mode ? ` ${a.mode}` : ""}\n`;
  if (a.text === undefined || b.text === undefined) {
    yield "GIT binary patch\n";
    for (const blob of [b, a]) yield* binaryHunk(blob.content(), blob.size);
  } else if (a.size + b.size > 0) {
    const label = ({ mode }: Blob, name: string): string =>
      mode ? name + (name.includes(" ") ? "\t" : "") : "/dev/null";
    yield `--- ${label(a, oldName)}\n+++ ${label(b, newName)}\n`;
    yield* writer.hunks(a.text, b.text);
  }
}

async function* pieces(
  from: Snapshot,
  to: Snapshot,
  filter: Filter,
  target: PatchTarget,
): AsyncGenerator<Buffer | string> {
  const writer = new HunkWriter(to.pace);
  const countHoles = holeLimit();
  for await (const { path: own, before, after } of changesBetween(from, to, filter)) {
    for (const leaf of [before, after]) countHoles(leaf, own);
    const path = target.prefix + own;
    const inLfs = before?.type === "file" && !sameContent(before, after) && (await target.isInLfs(own));
    const [a, b] = [await blobOf(from, before, target.hashName, inLfs), await blobOf(to, after, target.hashName)];
    if (before && after && before.type !== after.type) {
      yield* filePatch(path, a, ABSENT, writer);
      yield* filePatch(path, ABSENT, b, writer);
    } else yield* filePatch(path, a, b, writer);
  }
}

/** Gives the way to count the lines that each file gained and lost. Undefined is a file that a patch has as binary. */
export function lineCounter(
  from: Snapshot,
  to: Snapshot,
): (change: FileChange) => Promise<{ added: number; deleted: number } | undefined> {
  const writer = new HunkWriter(to.pace);
  const textIn = async (snapshot: Snapshot, leaf: Leaf | undefined): Promise<string | undefined> => {
    if (!leaf) return "";
    if (sizeOf(leaf) > MAX_TEXT_BYTES || (await snapshot.isBinary(leaf))) return undefined;
    return (await gather(snapshot.content(leaf))).toString("latin1");
  };
  return async ({ before, after, isIgnored }) => {
    if (isIgnored || sameContent(before, after)) return { added: 0, deleted: 0 };
    const [a, b] = [await textIn(from, before), await textIn(to, after)];
    if (a === undefined || b === undefined) return undefined;
    if (before?.type === after?.type) return writer.count(a, b);
    return { added: (await writer.count("", b)).added, deleted: (await writer.count(a, "")).deleted };
  };
}

/** What `git diff --binary --full-index --no-renames` would give. Empty if nothing differs. */
export function patch(from: Snapshot, to: Snapshot, filter: Filter, target: PatchTarget): AsyncGenerator<Buffer> {
  return coalesced(pieces(from, to, filter, target));
}
