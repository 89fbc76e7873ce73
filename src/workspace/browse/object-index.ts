import type { SegmentHold } from "../../checkpoint/checkpoint.js";
import type { Kind, ObjectId } from "../../checkpoint/format/object.js";
import { COLUMN, ObjectTable } from "../../checkpoint/format/object-table.js";
import { isUsed, objectsOf, ordinalOf } from "../../checkpoint/pack.js";
import type { Segment } from "../../checkpoint/segment-reader.js";
import type { Placement } from "../../checkpoint/verifier.js";
import type { TimeSlicer } from "./pace.js";

export function placementIn(table: ObjectTable, id: ObjectId): Placement | undefined {
  const row = table.find(id);
  if (row === -1) return undefined;
  return { position: table.get(row, COLUMN.segment), ordinal: table.get(row, COLUMN.ordinal) };
}

/** A scan of the indexes costs about a fiftieth of making a table from them. */
const SCANS_BEFORE_TABLE = 24;

/** Finds a checkpoint's objects of one kind in the indexes of its segments, without reading any. */
export class ObjectIndex {
  readonly #kind: Kind;
  readonly #held: { hold: SegmentHold; segment: Segment }[];
  readonly #pace: TimeSlicer;
  #scans = 0;
  #table: Promise<ObjectTable> | undefined;

  constructor(kind: Kind, held: { hold: SegmentHold; segment: Segment }[], pace: TimeSlicer) {
    this.#kind = kind;
    this.#held = held;
    this.#pace = pace;
  }

  async find(id: ObjectId): Promise<Placement | undefined> {
    if (this.#scans++ < SCANS_BEFORE_TABLE) return this.#scan(id);
    this.#table ??= this.#tabulate();
    return placementIn(await this.#table, id);
  }

  async #scan(id: ObjectId): Promise<Placement | undefined> {
    for (const { hold, segment } of this.#held) {
      await this.#pace.breathe();
      for (const block of segment.blocks) {
        const ordinal = block.kind === this.#kind ? ordinalOf(block, id, hold.used) : undefined;
        if (ordinal !== undefined) return { position: hold.position, ordinal };
      }
    }
    return undefined;
  }

  async #tabulate(): Promise<ObjectTable> {
    const table = new ObjectTable();
    for (const { hold, segment } of this.#held) {
      for (const block of segment.blocks.filter(({ kind }) => kind === this.#kind)) {
        await this.#pace.breathe();
        for (const { id, ordinal } of objectsOf(block)) {
          // A copy that this checkpoint does not use may be dropped by a repack at any time.
          if (!isUsed(hold.used, ordinal)) continue;
          const row = table.add(id, 0);
          table.set(row, COLUMN.segment, hold.position);
          table.set(row, COLUMN.ordinal, ordinal);
        }
      }
    }
    return table;
  }
}
