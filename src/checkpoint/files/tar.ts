import { createGzip } from "node:zlib";
import type { Entry } from "../../protocol/checkpoint/tree.js";
import { holeLimit, type Snapshot, sizeOf } from "./snapshot.js";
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

type Entries = AsyncIterable<{ path: string; entry: Entry }>;

async function* blocks(snapshot: Snapshot, entries: Entries): AsyncGenerator<Buffer | string> {
  const countHoles = holeLimit();
  for await (const { path, entry } of entries) {
    if (entry.type === "file") countHoles(entry, path);
    const name = entry.type === "folder" ? `${path}/` : path;
    const target = entry.type === "symlink" ? entry.target : "";
    const size = entry.type === "file" ? sizeOf(entry) : 0;
    yield* longField(LONG_TARGET, target);
    yield* longField(LONG_NAME, name);
    // Without setuid and setgid: root may be the one who unpacks it.
    const [mode, seconds] = [entry.mode & 0o777, Number(entry.mtime.seconds)];
    yield headerOf({ name, type: TYPES[entry.type], size, mode, seconds, target });
    if (entry.type === "file") yield* snapshot.content(entry);
    yield padding(size);
  }
  yield Buffer.alloc(2 * BLOCK_BYTES);
}

export function tarGz(snapshot: Snapshot, entries: Entries): AsyncIterable<Buffer> {
  return through(coalesced(blocks(snapshot, entries)), createGzip({ level: 3, chunkSize: 64 << 10 }));
}
