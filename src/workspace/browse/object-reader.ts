import { LRUCache } from "lru-cache";
import type { Checkpoint, SegmentHold } from "../../checkpoint/checkpoint.js";
import type { ObjectGraph } from "../../checkpoint/format/graph.js";
import { CHUNK, type Kind, type ObjectId, TREE } from "../../checkpoint/format/object.js";
import { decodeTree, type Tree } from "../../checkpoint/format/tree.js";
import { bitsOf, blockWith, type IndexedBlock, type NewPack, objectsOf } from "../../checkpoint/pack.js";
import type { RecentObjects } from "../../checkpoint/recent-objects.js";
import {
  damagedCheckpoint,
  openBlock,
  type Segment,
  type SegmentReader,
  segmentOf,
} from "../../checkpoint/segment-reader.js";
import type { Placement } from "../../checkpoint/verifier.js";
import { hasCode, TurnholdError } from "../../core/errors.js";
import { ObjectIndex, placementIn } from "./object-index.js";
import type { TimeSlicer } from "./pace.js";

/** Whatever holds objects: a checkpoint, or a run's outputs. */
export interface ObjectHolder {
  id: string;
  holds: readonly SegmentHold[];
  /** Outputs have none. */
  root?: ObjectId;
  services?: Checkpoint["services"];
  /** Asked when an object is missing, to tell a checkpoint that has been dropped from one that is damaged. */
  isKept?(): Promise<boolean>;
  /** These only save reads. */
  graph?: ObjectGraph;
  recent?: RecentObjects;
  /** A pack that may not be in the store yet. */
  lastPack?: NewPack | undefined;
}

const BLOCK_CACHE_BYTES = 16 << 20;
/** A block of a few large chunks is a stretch of one file, and is seldom wanted again once it has been passed. */
const STRETCH_CACHE_BYTES = 3 << 20;
const MAX_STRETCH_OBJECTS = 16;
const TREE_CACHE_BYTES = 2 << 20;

/** Reads single objects by id, a block at a time, and verifies each. One reader serves one request. */
export class ObjectReader {
  readonly pace: TimeSlicer;
  readonly #store: SegmentReader;
  readonly #holder: ObjectHolder;
  readonly #segmentIds: Map<number, string>;
  readonly #segments = new Map<string, Segment>();
  readonly #indexes = new Map<Kind, Promise<ObjectIndex>>();
  readonly #blocks = new LRUCache<string, Promise<Map<ObjectId, Buffer>>>({ maxSize: BLOCK_CACHE_BYTES });
  readonly #stretches = new LRUCache<string, Promise<Map<ObjectId, Buffer>>>({ maxSize: STRETCH_CACHE_BYTES });
  readonly #trees = new LRUCache<ObjectId, Tree>({ maxSize: TREE_CACHE_BYTES });

  constructor(store: SegmentReader, holder: ObjectHolder, pace: TimeSlicer) {
    this.pace = pace;
    this.#store = store;
    this.#holder = holder;
    this.#segmentIds = new Map(holder.holds.map(({ position, segmentId }) => [position, segmentId]));
    const { id: packId = "", segments = [] } = holder.lastPack ?? {};
    for (const segment of segments) this.#segments.set(segment.id, segmentOf({ ...segment, packId, store: "" }));
  }

  async tree(id: ObjectId): Promise<Tree> {
    const known = this.#trees.get(id);
    if (known) return known;
    const object = await this.#read(TREE, id, true);
    const tree = decodeTree(object);
    this.#trees.set(id, tree, { size: Math.min(object.length + 200, TREE_CACHE_BYTES) });
    return tree;
  }

  /** `keep`: later turns will want it too. */
  async chunk(id: ObjectId, keep = false): Promise<Buffer> {
    return (await this.#read(CHUNK, id, keep)).subarray(1);
  }

  /** Where a chunk is stored. It is not read. */
  async placeOf(id: ObjectId): Promise<{ segmentId: string; ordinal: number }> {
    await this.pace.breathe();
    const { position, ordinal } = await this.#placementOf(CHUNK, id);
    return { segmentId: this.#segmentIds.get(position) as string, ordinal };
  }

  async #read(kind: Kind, id: ObjectId, keep: boolean): Promise<Buffer> {
    await this.pace.breathe();
    const { recent } = this.#holder;
    const known = keep ? recent?.get(id) : undefined;
    if (known) return known;
    const object = (await this.#blockAt(await this.#placementOf(kind, id)))?.get(id) ?? (await this.#missing());
    if (keep) recent?.add(id, object);
    return object;
  }

  async #placementOf(kind: Kind, id: ObjectId): Promise<Placement> {
    const { graph } = this.#holder;
    return (graph ? placementIn(graph.table, id) : await (await this.#indexOf(kind)).find(id)) ?? this.#missing();
  }

  async #missing(): Promise<never> {
    if ((await this.#holder.isKept?.()) === false) this.#gone();
    throw damagedCheckpoint(this.#holder.id, "an object is in none of its segments");
  }

  #indexOf(kind: Kind): Promise<ObjectIndex> {
    const build = async (): Promise<ObjectIndex> => {
      // The newest first, since that is where the root and what changed last are.
      const holds = this.#holder.holds.toReversed();
      const segments = await this.#locate(holds.map(({ segmentId }) => segmentId));
      const held = holds.map((hold, at) => ({ hold, segment: segments[at] as Segment }));
      return new ObjectIndex(kind, held, this.pace);
    };
    const index = this.#indexes.get(kind) ?? build();
    this.#indexes.set(kind, index);
    return index;
  }

  async #locate(ids: string[]): Promise<Segment[]> {
    const unknown = ids.filter((id) => !this.#segments.has(id));
    for (const [id, segment] of unknown.length > 0 ? await this.#store.locate(unknown) : []) {
      this.#segments.set(id, segment);
    }
    return ids.map((id) => this.#segments.get(id) ?? this.#gone());
  }

  async #blockAt({ position, ordinal }: Placement): Promise<Map<ObjectId, Buffer> | undefined> {
    const [segment] = await this.#locate([this.#segmentIds.get(position) as string]);
    const block = segment && blockWith(segment.blocks, ordinal);
    if (!block) return undefined;
    const known = this.#blocks.get(block.digest) ?? this.#stretches.get(block.digest);
    if (known) return known;
    const opening = this.#open(segment, block, ordinal);
    const objects = objectsOf(block);
    const weight = objects.reduce((sum, { size }) => sum + size + 200, 0);
    const isStretch = objects.length <= MAX_STRETCH_OBJECTS && weight > STRETCH_CACHE_BYTES / 12;
    const cache = isStretch ? this.#stretches : this.#blocks;
    // The cache would refuse a block larger than itself, which would then be fetched once for each of its objects.
    cache.set(block.digest, opening, { size: Math.min(weight, cache.maxSize) });
    return opening;
  }

  async #open(segment: Segment, block: IndexedBlock, ordinal: number): Promise<Map<ObjectId, Buffer>> {
    const byId = async (...what: Parameters<typeof openBlock>): Promise<Map<ObjectId, Buffer>> =>
      new Map((await openBlock(...what)).map(({ id, object }) => [id, object]));
    const { lastPack } = this.#holder;
    if (segment.packId === lastPack?.id) {
      return byId(segment, block, lastPack.bytes.subarray(block.start, block.start + block.length));
    }
    const selection = { segment: { ...segment, blocks: [block] }, used: bitsOf([ordinal]) };
    try {
      for await (const read of this.#store.read([selection], block.kind, this.pace.signal)) {
        const now = read.selection.segment;
        if (now.packId !== segment.packId) this.#segments.set(now.id, now);
        return await byId(now, read.block, read.frame);
      }
    } catch (error) {
      if (!hasCode(error, "checkpoint_corrupt") || (await this.#store.locate([segment.id])).size > 0) throw error;
    }
    // Its segment has been collected, or a repack has dropped the object from it.
    return this.#gone();
  }

  #gone(): never {
    throw new TurnholdError(
      "checkpoint_not_found",
      `Checkpoint ${this.#holder.id} was dropped while it was being read. If it was an open run's, read the run again. Otherwise read a newer one, or raise checkpoints.keep.`,
    );
  }
}
