import { readSync } from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { parseObject } from "../core/json.js";

export const NEWLINE = 0x0a;
const CHUNK_BYTES = 1 << 20;

/** A plain descriptor is read without the thread pool, which is far quicker for a file that is in memory. */
type OpenFile = FileHandle | number;

export async function readRange(file: OpenFile, start: number, end: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(end - start);
  if (typeof file === "number") return buffer.subarray(0, readSync(file, buffer, 0, buffer.length, start));
  return buffer.subarray(0, (await file.read(buffer, 0, buffer.length, start)).bytesRead);
}

/** The whole lines between two offsets, without their line breaks, one in memory at a time. */
export async function* linesOf(file: OpenFile, start: number, end: number): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  for (let at = start; at < end; at += CHUNK_BYTES) {
    let chunk = await readRange(file, at, Math.min(end, at + CHUNK_BYTES));
    for (let cut = chunk.indexOf(NEWLINE); cut >= 0; cut = chunk.indexOf(NEWLINE)) {
      yield Buffer.concat([...parts, chunk.subarray(0, cut)]);
      parts = [];
      chunk = chunk.subarray(cut + 1);
    }
    parts.push(chunk);
  }
}

/** Undefined for anything but a JSON object. */
export function parseLine(line: Buffer | string): Record<string, unknown> | undefined {
  const text = line.toString();
  return text.startsWith("{") ? parseObject(text) : undefined;
}
