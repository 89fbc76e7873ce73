import { closeSync, constants, ftruncateSync, openSync, writeSync } from "node:fs";
import { idOf, must } from "../../protocol/checkpoint/object.js";
import type { ObjectTable } from "../../protocol/checkpoint/object-table.js";
import type { FileEntry, Timestamp } from "../../protocol/checkpoint/tree.js";
import { isZero } from "./chunker.js";
import { native } from "./paths.js";
import type { MtimeSetter } from "./perl.js";

const PAGE = 4096;
const WRITE = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;

/** A place where a chunk belongs, linked to the next such place. */
interface Slot {
  path: string;
  mode: number;
  offset: number;
  /** Given if the chunk is the whole file. Any other file was already made at its full length. */
  mtime: Timestamp | undefined;
  next: Slot | undefined;
}

/** Writes all but the pages of zeros, so that a sparse file needs no more room than it had. Returns where it ended. */
function writeSparsely(fd: number, data: Buffer, offset: number): number {
  let written = 0;
  for (let start = 0; start < data.length; ) {
    let end = start;
    while (end < data.length && !isZero(data, end, Math.min(end + PAGE, data.length))) end += PAGE;
    end = Math.min(end, data.length);
    for (let at = start; at < end; written = at) at += writeSync(fd, data, at, end - at, offset + at);
    start = end + PAGE;
  }
  return written;
}

/** Puts each chunk, as it arrives, into every file that has it. */
export class FileFiller {
  readonly #table: ObjectTable;
  readonly #mtimes: MtimeSetter;
  /** By the chunk's row. */
  readonly #slots = new Map<number, Slot>();

  constructor(table: ObjectTable, mtimes: MtimeSetter) {
    this.#mtimes = mtimes;
    this.#table = table;
  }

  get isComplete(): boolean {
    return this.#slots.size === 0;
  }

  /** Returns true if it will also see to the file's mtime. */
  expect(path: string, entry: FileEntry): boolean {
    const mode = (entry.mode & 0o777) | 0o600;
    // Most files are one chunk. Those are made when it comes, which saves opening them twice.
    const mtime = entry.extents.length === 1 && entry.extents[0]?.id ? entry.mtime : undefined;
    let offset = 0;
    for (const { id, length } of entry.extents) {
      if (id) {
        const row = this.#table.find(id);
        this.#slots.set(row, { path, mode, offset, mtime, next: this.#slots.get(row) });
      }
      offset += length;
    }
    if (mtime) return true;
    const fd = openSync(native(path), WRITE, mode);
    try {
      ftruncateSync(fd, offset);
    } finally {
      closeSync(fd);
    }
    return false;
  }

  fill(object: Buffer): void {
    const row = this.#table.find(idOf(object));
    const data = object.subarray(1);
    must(row !== -1 && this.#table.dataBytes(row) === data.length, "some file data does not match its hash");
    for (let slot = this.#slots.get(row); slot; slot = slot.next) {
      const fd = openSync(native(slot.path), WRITE, slot.mode);
      try {
        if (writeSparsely(fd, data, slot.offset) < data.length && slot.mtime) ftruncateSync(fd, data.length);
      } finally {
        closeSync(fd);
      }
      if (slot.mtime) this.#mtimes.set(slot.path, slot.mtime);
    }
    this.#slots.delete(row);
  }
}
