import { idOf, must } from "../../checkpoint/format/object.js";
import type { ObjectTable } from "../../checkpoint/format/object-table.js";
import type { FileEntry, Timestamp } from "../../checkpoint/format/tree.js";
import type { MtimeSetter } from "./perl.js";
import { SecondWriter } from "./second-writer.js";
import { type ChunkWrite, createHollow, writeChunks } from "./write-chunks.js";

/** Below this, the restore is over before a thread has started. */
const WORTH_A_THREAD = 4096;

/** A place where a chunk belongs, linked to the next such place. */
interface Slot {
  path: string;
  mode: number;
  offset: number;
  /** Given if the chunk is the whole file. Any other file was already made at its full length. */
  mtime: Timestamp | undefined;
  next: Slot | undefined;
}

/** Puts each chunk, as it arrives, into every file that has it. */
export class FileFiller {
  readonly #table: ObjectTable;
  readonly #mtimes: MtimeSetter;
  /** By the chunk's row. */
  readonly #slots = new Map<number, Slot>();
  #second: SecondWriter | undefined;
  /** The batches that the second thread was given, each until it is written. Never rejects. */
  #handedOver: Promise<void> = Promise.resolve();
  #failure: { error: unknown } | undefined;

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
    if (this.#slots.size >= WORTH_A_THREAD) this.#second ??= new SecondWriter();
    if (!mtime) createHollow(path, mode, offset);
    return mtime !== undefined;
  }

  fill(objects: Buffer[]): void {
    if (this.#failure) throw this.#failure.error;
    const writes: ChunkWrite[] = [];
    const mtimes: [string, Timestamp][] = [];
    for (const object of objects) {
      const row = this.#table.find(idOf(object));
      const data = object.subarray(1);
      must(row !== -1 && this.#table.dataBytes(row) === data.length, "some file data does not match its hash");
      for (let slot = this.#slots.get(row); slot; slot = slot.next) {
        const { path, mode, offset, mtime } = slot;
        writes.push({ path, mode, offset, data, whole: mtime !== undefined });
        if (mtime) mtimes.push([path, mtime]);
      }
      this.#slots.delete(row);
    }
    const finish = (written: boolean): void => {
      if (!written) writeChunks(writes);
      for (const [path, mtime] of mtimes) this.#mtimes.set(path, mtime);
    };
    const writing = this.#second?.offer(writes);
    if (writing) this.#whenDone(writing, finish);
    else finish(false);
  }

  #whenDone(writing: Promise<boolean>, finish: (written: boolean) => void): void {
    this.#handedOver = this.#handedOver
      .then(() => writing)
      .then((written) => (this.#failure ? undefined : finish(written)))
      .catch((error: unknown) => {
        this.#failure = { error };
      });
  }

  /** Resolves once all that it was given is written. */
  async drain(): Promise<void> {
    await this.#handedOver;
    if (this.#failure) throw this.#failure.error;
  }

  /** Once this resolves, it writes nothing more. */
  async close(): Promise<void> {
    this.#failure ??= { error: new Error("The restore has ended.") };
    await this.#second?.stop();
  }
}
