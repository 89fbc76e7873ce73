import type * as Fs from "node:fs";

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

/**
 * Writes all but the pages of zeros, so that a sparse file needs no more room than it had. Safe to repeat.
 * `SecondWriter` runs its text in another thread, so it can refer to nothing outside itself.
 */
export function writeChunks(fs: typeof Fs, writes: ChunkWrite[]): void {
  const zeros = Buffer.alloc(4096);
  const flags = fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_NOFOLLOW;
  for (const { path, mode, offset, data, whole } of writes) {
    const fd = fs.openSync(/[\x80-\xff]/.test(path) ? Buffer.from(path, "latin1") : path, flags, mode);
    try {
      let written = 0;
      for (let start = 0, end = 0; start < data.length; start = end + zeros.length) {
        for (end = start; end < data.length; ) {
          const next = Math.min(end + zeros.length, data.length);
          if (data[end] === 0 && zeros.compare(data, end, next, 0, next - end) === 0) break;
          end = next;
        }
        for (let at = start; at < end; written = at) at += fs.writeSync(fd, data, at, end - at, offset + at);
      }
      if (whole && written < data.length) fs.ftruncateSync(fd, data.length);
    } finally {
      fs.closeSync(fd);
    }
  }
}
