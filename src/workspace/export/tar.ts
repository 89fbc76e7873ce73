import { createGzip } from "node:zlib";
import type { TreeEntry } from "../../checkpoint/format/tree.js";
import { holeLimit, type Snapshot, sizeOf } from "../browse/snapshot.js";
import { coalesced, through } from "./streams.js";

// GNU's dialect, whose names are plain bytes of any length. tar-stream writes only names that are UTF-8.
const BLOCK_BYTES = 512;
const NAME_BYTES = 100;
const TYPES = { file: "0", symlink: "2", folder: "5" };
const [LONG_NAME, LONG_TARGET] = ["L", "K"];
/** What eleven octal digits hold. */
const MAX_NUMBER = 8 ** 11 - 1;

interface Header {
  name: string;
  type: string;
  size: number;
  mode?: number;
  seconds?: number;
  target?: string;
}

interface TarEntry extends Partial<Pick<Header, "size" | "seconds" | "target">> {
  path: string;
  type: keyof typeof TYPES;
  mode: number;
}

function headerOf({ name, type, size, mode = 0, seconds = 0, target = "" }: Header): Buffer {
  const block = Buffer.alloc(BLOCK_BYTES);
  const octal = (value: number, at: number, digits: number): void =>
    void block.write(value.toString(8).padStart(digits, "0"), at);
  block.write(name, 0, NAME_BYTES, "latin1");
  octal(mode, 100, 7);
  octal(0, 108, 7);
  octal(0, 116, 7);
  if (size <= MAX_NUMBER) octal(size, 124, 11);
  else block.fill(0x80, 124, 125).writeBigUInt64BE(BigInt(size), 128);
  octal(Math.min(Math.max(seconds, 0), MAX_NUMBER), 136, 11);
  block.write(`        ${type}`, 148);
  block.write(target, 157, NAME_BYTES, "latin1");
  block.write("ustar  ", 257);
  const sum = block.reduce((total, byte) => total + byte, 0);
  block.write(`${sum.toString(8).padStart(6, "0")}\0`, 148);
  return block;
}

const padding = (size: number): Buffer => Buffer.alloc((BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES);

function* longField(type: string, value: string): Generator<Buffer | string> {
  if (value.length <= NAME_BYTES) return;
  yield* [headerOf({ name: "././@LongLink", type, size: value.length + 1 }), `${value}\0`, padding(value.length + 1)];
}

export const TAR_END = Buffer.alloc(2 * BLOCK_BYTES);

/** One entry of a tar. Its path and its target are bytes, one character each. */
export async function* tarEntry(
  { path, type, size = 0, mode, seconds, target = "" }: TarEntry,
  content: Iterable<Uint8Array> | AsyncIterable<Uint8Array> = [],
): AsyncGenerator<Uint8Array | string> {
  const name = type === "folder" ? `${path}/` : path;
  yield* longField(LONG_TARGET, target);
  yield* longField(LONG_NAME, name);
  // Without setuid and setgid: root may be the one who unpacks it.
  yield headerOf({ name, type: TYPES[type], size, mode: mode & 0o777, seconds, target });
  yield* content;
  yield padding(size);
}

type Entries = AsyncIterable<{ path: string; entry: TreeEntry }>;

async function* blocks(snapshot: Snapshot, entries: Entries): AsyncGenerator<Uint8Array | string> {
  const countHoles = holeLimit();
  for await (const { path, entry } of entries) {
    const facts = { path, type: entry.type, mode: entry.mode, seconds: Number(entry.mtime.seconds) };
    if (entry.type === "file") {
      countHoles(entry, path);
      yield* tarEntry({ ...facts, size: sizeOf(entry) }, snapshot.content(entry));
    } else yield* tarEntry({ ...facts, target: entry.type === "symlink" ? entry.target : "" });
  }
  yield TAR_END;
}

export function tarGz(snapshot: Snapshot, entries: Entries): AsyncIterable<Buffer> {
  return through(coalesced(blocks(snapshot, entries)), createGzip({ level: 3, chunkSize: 64 << 10 }));
}
