import { closeSync, constants, ftruncateSync, openSync, writeSync } from "node:fs";
import { idOf, must } from "../../protocol/checkpoint/object.js";
import type { ObjectTable } from "../../protocol/checkpoint/object-table.js";
import type { FileEntry } from "../../protocol/checkpoint/tree.js";
import { isZero } from "./chunker.js";
import { native } from "./paths.js";

const PAGE = 4096;
const WRITE = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;

/** A place where a chunk belongs, linked to the next such place. */
interface Slot {
  path: string;
  mode: number;
  offset: number;
  /** Whether the file was already made at its full length. */
  sized: boolean;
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
  /** By the chunk's row. */
  readonly #slots = new Map<number, Slot>();

  constructor(table: ObjectTable) {
    this.#table = table;
  }

  get isComplete(): boolean {
    return this.#slots.size === 0;
  }

  expect(path: string, entry: FileEntry): void {
    const mode = (entry.mode & 0o777) | 0o600;
    // Most files are one chunk. Those are made when it comes, which saves opening them twice.
    const sized = entry.extents.length !== 1 || !entry.extents[0]?.id;
    let offset = 0;
    for (const { id, length } of entry.extents) {
      if (id) {
        const row = this.#table.find(id);
        this.#slots.set(row, { path, mode, offset, sized, next: this.#slots.get(row) });
      }
      offset += length;
    }
    if (!sized) return;
    const fd = openSync(native(path), WRITE, mode);
    try {
      ftruncateSync(fd, offset);
    } finally {
      closeSync(fd);
    }
  }

  fill(object: Buffer): void {
    const row = this.#table.find(idOf(object));
    const data = object.subarray(1);
    must(row !== -1 && this.#table.dataBytes(row) === data.length, "some file data does not match its hash");
    for (let slot = this.#slots.get(row); slot; slot = slot.next) {
      const fd = openSync(native(slot.path), WRITE, slot.mode);
      try {
        if (writeSparsely(fd, data, slot.offset) < data.length && !slot.sized) ftruncateSync(fd, data.length);
      } finally {
        closeSync(fd);
      }
    }
    this.#slots.delete(row);
  }
}
