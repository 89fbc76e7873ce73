import { readSync, type Stats } from "node:fs";
import { CHUNK, MAX_CHUNK_BYTES, type ObjectId, tooLarge } from "../../checkpoint/format/object.js";
import type { Extent } from "../../checkpoint/format/tree.js";
import { TurnholdError } from "../../core/errors.js";
import type { Outbox } from "./outbox.js";
import { findData } from "./perl.js";

const SMALLEST_CUT = 16 << 10;
const HOLES_WORTH_SEEKING = 16 << 20;
const MOST_HOLES_READ = 16 * 2 ** 30;

const ZEROS = Buffer.alloc(MAX_CHUNK_BYTES);

function isZero(bytes: Buffer, start: number, end: number): boolean {
  return bytes[start] === 0 && ZEROS.compare(bytes, start, end, 0, end - start) === 0;
}

export function changedMeanwhile(): TurnholdError {
  const message = "Files changed while they were being captured. Stop whatever is writing to them, and capture again.";
  return new TurnholdError("computer_busy", message);
}

/**
 * Chunks shrink by fours towards the end of a file. So a file that grows keeps all but its last few, and yet has
 * only a few more than its size in MiB, however many turns have added to it.
 */
function nextLength(left: number): number {
  for (let length = MAX_CHUNK_BYTES; length >= SMALLEST_CUT; length /= 4) if (left >= length) return length;
  return left;
}

async function dataRanges(fd: number, { size, blocks }: Stats): Promise<[number, number][]> {
  if (size > Number.MAX_SAFE_INTEGER) throw tooLarge("a sparse file is longer than 8 PiB");
  const holes = size - blocks * 512;
  const found = holes >= HOLES_WORTH_SEEKING ? await findData(fd) : undefined;
  if (!found && holes > MOST_HOLES_READ) throw tooLarge("a sparse file has over 16 GiB of holes, and perl is missing");
  return found ?? [[0, size]];
}

type Pace = Pick<Outbox, "isDue" | "pause">;

/** Cuts files into extents, one file at a time. */
export class Chunker {
  readonly #buffer = Buffer.allocUnsafe(1 + MAX_CHUNK_BYTES).fill(CHUNK, 0, 1);
  readonly #outbox: Pace;
  readonly #take: (object: Buffer) => ObjectId;

  /** `take` gets each chunk object, which is valid only during the call. */
  constructor(outbox: Pace, take: (object: Buffer) => ObjectId) {
    this.#outbox = outbox;
    this.#take = take;
  }

  async extentsOf(fd: number, stats: Stats): Promise<Extent[]> {
    const extents: Extent[] = [];
    let covered = 0;
    const ranges: [number, number][] =
      stats.size < HOLES_WORTH_SEEKING ? [[0, stats.size]] : await dataRanges(fd, stats);
    for (const [start, end] of ranges) {
      for (let at = start, length = 0; at < end; at += length) {
        if (this.#outbox.isDue(16)) await this.#outbox.pause();
        length = nextLength(end - at);
        this.#read(fd, at, length);
        if (isZero(this.#buffer, 1, 1 + length)) continue;
        if (at > covered) extents.push({ length: at - covered });
        extents.push({ length, id: this.#take(this.#buffer.subarray(0, 1 + length)) });
        covered = at + length;
      }
    }
    if (stats.size > covered) extents.push({ length: stats.size - covered });
    return extents;
  }

  /** For a small file whose content is not the one on disk. */
  extentsOfBytes(content: Buffer): Extent[] {
    const extents: Extent[] = [];
    for (let at = 0, length = 0; at < content.length; at += length) {
      length = nextLength(content.length - at);
      content.copy(this.#buffer, 1, at, at + length);
      extents.push({ length, id: this.#take(this.#buffer.subarray(0, 1 + length)) });
    }
    return extents;
  }

  #read(fd: number, position: number, length: number): void {
    for (let done = 0; done < length; ) {
      const count = readSync(fd, this.#buffer, 1 + done, length - done, position + done);
      if (count === 0) throw changedMeanwhile();
      done += count;
    }
  }
}
