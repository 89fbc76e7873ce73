import { hasCode, TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import { ahead } from "./format/ahead.js";
import { contentOf, splitBlock } from "./format/frame.js";
import { FormatError, idOf, type Kind, must } from "./format/object.js";
import { decodeIndex, type IndexedBlock, type IndexedObject, objectsOf, usedIn } from "./pack.js";
import type { PackName, PackStores } from "./pack-stores.js";

/** Where a segment is at present. */
export interface Segment extends PackName {
  id: string;
  blocks: IndexedBlock[];
}

/** Some of a segment's objects: one bit for each, by ordinal. */
export interface Selection {
  segment: Segment;
  used: Buffer;
}

/** A block that has selected objects. Its frame matches the digest that was taken when it was verified. */
export interface ReadBlock {
  selection: Selection;
  block: IndexedBlock;
  frame: Buffer;
}

export interface SegmentRow extends PackName {
  id: string;
  start: number;
  index: Buffer;
}

export const SEGMENT_COLUMNS = `segments.id, segments.pack_id AS "packId", packs.store, segments.start, segments.index`;

/** Reading this much for nothing is cheaper than another request. */
const GAP_BYTES = 1 << 20;

const REMEDY = "Put it back from a backup. `turnhold check` lists every checkpoint that is affected.";

export function damagedPack({ packId, store }: PackName, how: string): TurnholdError {
  return new TurnholdError("checkpoint_corrupt", `Pack ${packId} in the store "${store}" ${how}. ${REMEDY}`);
}

export function damagedCheckpoint(id: string, how: string): TurnholdError {
  return new TurnholdError("checkpoint_corrupt", `Checkpoint ${id} is damaged: ${how}. ${REMEDY}`);
}

function blame(pack: PackName, error: unknown): unknown {
  return error instanceof FormatError ? damagedPack(pack, `is damaged: ${error.message}`) : error;
}

export function segmentOf({ id, packId, store, start, index }: SegmentRow): Segment {
  try {
    return { id, packId, store, blocks: decodeIndex(index, start) };
  } catch (error) {
    throw blame({ packId, store }, error);
  }
}

/** Takes a block's frame out of `bytes`, which were read from `start` in its pack. */
export function frameIn(bytes: Buffer | undefined, start: number, block: IndexedBlock, pack: PackName): Buffer {
  if (!bytes) throw damagedPack(pack, "is missing");
  const frame = bytes.subarray(block.start - start, block.start - start + block.length);
  if (frame.length < block.length) throw damagedPack(pack, "is cut short");
  if (idOf(frame) !== block.digest) throw damagedPack(pack, "is damaged: a block does not match its hash");
  return frame;
}

/** Inflates a block and hashes its objects: the selected ones, or all if `used` is not given. */
export async function openBlock(
  pack: PackName,
  block: IndexedBlock,
  frame: Buffer,
  used?: Buffer,
): Promise<(IndexedObject & { object: Buffer })[]> {
  try {
    const objects = splitBlock(block.kind, await contentOf(frame));
    const wanted = used && usedIn(block, used);
    return objectsOf(block).flatMap(({ ordinal, size, id }, at) => {
      if (wanted && !wanted[at]) return [];
      const object = objects[at];
      must(object?.length === size && idOf(object) === id, "an object does not match its hash");
      return { ordinal, size, id, object };
    });
  } catch (error) {
    throw blame(pack, error);
  }
}

/** One range of one pack. */
interface Request {
  pack: PackName;
  start: number;
  end: number;
  parts: { selection: Selection; blocks: IndexedBlock[] }[];
}

function plan(selections: Selection[], kind: Kind | undefined): Request[] {
  const requests: Request[] = [];
  for (const selection of selections) {
    const { segment, used } = selection;
    const blocks = segment.blocks.filter(
      (block) => block.kind === (kind ?? block.kind) && usedIn(block, used).includes(true),
    );
    const [first, last] = [blocks[0], blocks.at(-1)];
    if (!first || !last) continue;
    let request = requests.at(-1);
    if (request?.pack.packId !== segment.packId || first.start < request.end || first.start > request.end + GAP_BYTES) {
      request = { pack: segment, start: first.start, end: 0, parts: [] };
      requests.push(request);
    }
    request.end = last.start + last.length;
    request.parts.push({ selection, blocks });
  }
  return requests;
}

/** Reads selected objects in few requests. It locks nothing: if a repack takes a pack away, it follows the segments. */
export class SegmentReader {
  readonly #sql: Sql;
  readonly #stores: PackStores;

  constructor(sql: Sql, stores: PackStores) {
    this.#sql = sql;
    this.#stores = stores;
  }

  /** The segments that still exist, by id. */
  async locate(ids: string[]): Promise<Map<string, Segment>> {
    const rows = await this.#sql.query<SegmentRow>(
      `SELECT ${SEGMENT_COLUMNS} FROM segments JOIN packs ON packs.id = pack_id WHERE segments.id = ANY ($1)`,
      [ids],
    );
    return new Map(rows.map((row) => [row.id, segmentOf(row)]));
  }

  /** Yields blocks of one kind, or of both, in the order of the selections. */
  async *read(selections: Selection[], kind: Kind | undefined, signal: AbortSignal): AsyncGenerator<ReadBlock> {
    const requests = plan(selections, kind);
    const largest = requests.reduce((most, { start, end }) => Math.max(most, end - start), 0);
    for await (const blocks of ahead(requests, largest > 1 << 20 ? 2 : 6, (next) => this.#fetch(next, kind, signal))) {
      for (const block of blocks) {
        signal.throwIfAborted();
        yield block;
      }
    }
  }

  async #fetch(
    { pack, start, end, parts }: Request,
    kind: Kind | undefined,
    signal: AbortSignal,
  ): Promise<ReadBlock[]> {
    try {
      const bytes = await this.#stores.get(pack, start, end - start, signal);
      return parts.flatMap(({ selection, blocks }) =>
        blocks.map((block) => ({ selection, block, frame: frameIn(bytes, start, block, pack) })),
      );
    } catch (error) {
      if (!hasCode(error, "checkpoint_corrupt", "checkpoint_store_failed")) throw error;
      const now = await this.locate(parts.map(({ selection }) => selection.segment.id));
      const moved = parts.map(({ selection: { segment: was, used } }) => {
        const segment = now.get(was.id);
        if (!segment || segment.packId === pack.packId) throw error;
        return { segment, used };
      });
      const blocks: ReadBlock[] = [];
      for await (const block of this.read(moved, kind, signal)) blocks.push(block);
      return blocks;
    }
  }
}
