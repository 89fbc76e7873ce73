import { closeSync, constants, ftruncateSync, openSync, writeSync } from "node:fs";
import { native } from "./paths.js";

const CREATE = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;
const ZEROS = Buffer.alloc(4096);

/** A chunk's bytes, and one place where they belong. */
export interface ChunkWrite {
  /** One character per byte. */
  path: string;
  mode: number;
  offset: number;
  data: Uint8Array;
  /** The chunk is the whole file, which is made now. Any other file was already made at its full length. */
  whole: boolean;
}

/** Writes all but the pages of zeros, so that a sparse file needs no more room than it had. Safe to repeat. */
export function writeChunks(writes: ChunkWrite[]): void {
  for (const { path, mode, offset, data, whole } of writes) {
    const fd = openSync(native(path), CREATE, mode);
    try {
      let written = 0;
      for (let start = 0, end = 0; start < data.length; start = end + ZEROS.length) {
        for (end = start; end < data.length; ) {
          const next = Math.min(end + ZEROS.length, data.length);
          if (data[end] === 0 && ZEROS.compare(data, end, next, 0, next - end) === 0) break;
          end = next;
        }
        for (let at = start; at < end; written = at) at += writeSync(fd, data, at, end - at, offset + at);
      }
      if (whole && written < data.length) ftruncateSync(fd, data.length);
    } finally {
      closeSync(fd);
    }
  }
}

/** Makes a file that is all one hole. */
export function createHollow(path: string, mode: number, length: number): void {
  const fd = openSync(native(path), CREATE, mode);
  try {
    ftruncateSync(fd, length);
  } finally {
    closeSync(fd);
  }
}
