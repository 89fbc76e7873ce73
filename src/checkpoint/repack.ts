import { hasCode, warn } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { compressedFrame, joinBlock } from "./format/frame.js";
import { type IndexedObject, isUsed, type NewPack, objectsOf, PackBuilder, usedIn } from "./pack.js";
import type { PackStores } from "./pack-stores.js";
import { openBlock, SegmentReader, type Selection } from "./segment-reader.js";

/** The packs that one family has in one store. */
export interface Shelf {
  family: string;
  store: string;
}

/** How long a collector may take over one step before others assume that it is stuck. */
export const CLAIM_INTERVAL = "interval '10 minutes'";

/** Every turn leaves a pack. Merging the small ones keeps a restore to a few requests. */
const SMALL_BYTES = 1 << 20;
const MOST_SMALL_PACKS = 16;
const WORTH_REWRITING_BYTES = 64 << 10;

/** Taken before segments are changed, since two collectors would otherwise lock them in different orders. */
export async function lockFamily(tx: Sql, family: string): Promise<void> {
  await tx.query("SELECT pg_advisory_xact_lock(hashtextextended($1, 2))", [family]);
}

interface Candidate {
  id: string;
  size: number;
  objectBytes: number;
  /** It can be too low, since each fork may use other objects. */
  usedBytes: number;
}

interface Source {
  packId: string;
  selections: Selection[];
}

/** Rewrites the packs of one shelf that are mostly dead, or small and many. */
export class Repack {
  readonly #db: Database;
  readonly #stores: PackStores;
  readonly #reader: SegmentReader;
  readonly #shelf: Shelf;
  readonly #signal: AbortSignal;
  readonly done = { packs: 0, writtenBytes: 0 };

  constructor(db: Database, stores: PackStores, shelf: Shelf, signal: AbortSignal) {
    this.#db = db;
    this.#stores = stores;
    this.#reader = new SegmentReader(db, stores);
    this.#shelf = shelf;
    this.#signal = signal;
  }

  async run(): Promise<void> {
    const candidates = await this.#candidates();
    const merging = candidates.filter(({ size }) => size < SMALL_BYTES).length >= MOST_SMALL_PACKS;
    let builder = new PackBuilder();
    let sources: Source[] = [];
    for (const { id, size, objectBytes, usedBytes } of candidates) {
      const merges = merging && size < SMALL_BYTES;
      if (!merges && (size < WORTH_REWRITING_BYTES || usedBytes * 2 >= objectBytes)) continue;
      const source = { packId: id, selections: await this.#liveObjects(id) };
      if (source.selections.length === 0 || (!merges && liveBytes(source) * 2 >= objectBytes)) continue;
      if (await this.#copy(source, builder)) sources.push(source);
      if (!builder.isFull) continue;
      await this.#replace(sources, builder.finish());
      builder = new PackBuilder();
      sources = [];
    }
    if (sources.length > 0) await this.#replace(sources, builder.finish());
  }

  /**
   * Packs that checkpoints hold, in the order in which a restore reads them. The first hold on half of a pack settles
   * it, which spares reading those of all the sessions that began from an environment.
   */
  #candidates(): Promise<Candidate[]> {
    return this.#db.query<Candidate>(
      `SELECT packs.id, size, object_bytes AS "objectBytes", sum(most)::bigint AS "usedBytes"
       FROM packs JOIN segments ON pack_id = packs.id,
         LATERAL (SELECT coalesce(
           (SELECT used_bytes FROM holds WHERE segment_id = segments.id AND used_bytes * 2 >= object_bytes LIMIT 1),
           (SELECT max(used_bytes) FROM holds WHERE segment_id = segments.id)) AS most OFFSET 0) held
       WHERE family = $1 AND store = $2 AND most IS NOT NULL GROUP BY packs.id ORDER BY min(seq)`,
      [this.#shelf.family, this.#shelf.store],
    );
  }

  /**
   * What any kept checkpoint or output uses. This can only shrink, with no lock held: a new checkpoint takes from old segments
   * only what its base uses, and its base is kept until it is published.
   */
  async #liveObjects(packId: string): Promise<Selection[]> {
    const rows = await this.#db.query<{ id: string; uses: Buffer[] }>(
      `SELECT id, array_agg(DISTINCT used) AS uses FROM segments JOIN holds ON segment_id = id
       WHERE pack_id = $1 GROUP BY id ORDER BY seq`,
      [packId],
    );
    const segments = await this.#reader.locate(rows.map(({ id }) => id));
    return rows.flatMap(({ id, uses }) => {
      const segment = segments.get(id);
      const used = Buffer.alloc(uses.reduce((most, { length }) => Math.max(most, length), 0));
      for (const use of uses) for (const [at, bits] of use.entries()) used[at] = (used[at] as number) | bits;
      return segment?.packId === packId ? { segment, used } : [];
    });
  }

  /** Adds all of the source or, if it is damaged, none of it. */
  async #copy({ selections }: Source, builder: PackBuilder): Promise<boolean> {
    const blocks: [segmentId: string, frame: Buffer, objects: IndexedObject[]][] = [];
    try {
      for await (const { selection, block, frame } of this.#reader.read(selections, undefined, this.#signal)) {
        const { segment, used } = selection;
        if (!usedIn(block, used).includes(false)) {
          blocks.push([segment.id, Buffer.from(frame), objectsOf(block)]);
          continue;
        }
        const live = await openBlock(segment, block, frame, used);
        const thinned = await compressedFrame(block.kind, joinBlock(live.map(({ object }) => object)));
        blocks.push([segment.id, thinned, live.map(({ ordinal, size, id }) => ({ ordinal, size, id }))]);
      }
    } catch (error) {
      if (!hasCode(error, "checkpoint_corrupt")) throw error;
      // It stays as it is, so that it can be put back from a backup. One that was collected meanwhile is no news.
      const left = await this.#reader.locate(selections.map(({ segment }) => segment.id));
      if (left.size === selections.length) warn("A pack could not be repacked", error);
      return false;
    }
    for (const block of blocks) builder.add(...block);
    return blocks.length > 0;
  }

  async #replace(sources: Source[], { id, bytes, objectBytes, segments }: NewPack): Promise<void> {
    const { family, store } = this.#shelf;
    await this.#db.query(
      `INSERT INTO packs (id, family, store, size, object_bytes, collector, state, due_at)
       VALUES ($1, $2, $3, $4, $5, $6, 'repacking', now() + ${CLAIM_INTERVAL})`,
      [id, family, store, bytes.length, objectBytes, this.#db.replicaId],
    );
    await this.#stores.put({ packId: id, store }, bytes, this.#signal);
    this.done.writtenBytes += bytes.length;
    this.done.packs += await this.#db.transaction(async (tx) => {
      await lockFamily(tx, family);
      const alive = await tx.query(
        "UPDATE packs SET state = 'live', due_at = NULL WHERE id = $1 AND state = 'repacking' RETURNING 1",
        [id],
      );
      if (alive.length === 0) return 0;
      // A segment that another collector has moved stays where it is.
      const moved = await tx.query(
        `UPDATE segments SET pack_id = $1, start = new.start, index = new.index
         FROM unnest($2::uuid[], $3::integer[], $4::bytea[]) new (id, start, index)
         WHERE segments.id = new.id AND pack_id = ANY ($5) RETURNING 1`,
        [
          id,
          ...(["id", "start", "index"] as const).map((field) => segments.map((segment) => segment[field])),
          sources.map(({ packId }) => packId),
        ],
      );
      // The review that led here may have been taken over and closed, and the old packs must not be forgotten.
      await tx.query("INSERT INTO pack_reviews (family, store) VALUES ($1, $2)", [family, store]);
      return moved.length > 0 ? sources.length : 0;
    });
  }
}

function liveBytes({ selections }: Source): number {
  let bytes = 0;
  for (const { segment, used } of selections) {
    for (const { ordinal, size } of segment.blocks.flatMap(objectsOf)) if (isUsed(used, ordinal)) bytes += size;
  }
  return bytes;
}
