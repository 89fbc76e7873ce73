import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { abortable } from "../core/abort.js";
import { derivedId } from "../core/derived-id.js";
import { TurnholdError } from "../core/errors.js";
import type { Checkpoint, Conversation, StagedCheckpoint, WritingAttempt } from "./checkpoint.js";
import { type CaptureLimits, filesOf, sumOf } from "./format/areas.js";
import { ObjectGraph } from "./format/graph.js";
import {
  FormatError,
  idOf,
  type Limits,
  MAX_TREE_BYTES,
  must,
  type ObjectId,
  TREE,
  tooLarge,
} from "./format/object.js";
import { readStream, type Skipped, type StreamRecord } from "./format/stream.js";
import { type NewPack, PackBuilder } from "./pack.js";
import type { PackStores } from "./pack-stores.js";
import { POSTGRES } from "./postgres-store.js";
import { Verifier } from "./verifier.js";

export interface StoredChunk {
  segmentId: string;
  ordinal: number;
  /** Of its file data. */
  length: number;
}

export interface ReceiveOptions {
  /** A guest's capture. Nothing in it is trusted. */
  stream: AsyncIterable<Uint8Array>;
  /** What that guest last restored or captured. */
  base: Checkpoint | undefined;
  conversation: Conversation | undefined;
  services?: Checkpoint["services"];
  /** What the guest was told. Default: the agent's, without /tmp. */
  limits?: CaptureLimits;
  /** The guest was told to give the base's workspace and HOME, and any others are refused. */
  keepsFiles?: boolean;
  /** For a merge: chunks that another kept checkpoint holds. It is read once the stream has ended. */
  borrowed?: ReadonlyMap<ObjectId, StoredChunk>;
  writer: WritingAttempt;
  signal: AbortSignal;
}

/** The session stays locked while an inline pack is written, so it must be small. */
const INLINE_PACK_BYTES = 512 << 10;

/** The longest entry that does not grow with file data: a link, with the longest name and target. */
const ENTRY_BYTES = 4400;

/** Ends on abort even if the guest has gone silent. */
async function* untilAborted(stream: AsyncIterable<Uint8Array>, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const pieces = stream[Symbol.asyncIterator]();
  try {
    for (;;) {
      signal.throwIfAborted();
      const next = await abortable(pieces.next(), signal);
      if (next.done) return;
      yield next.value;
    }
  } finally {
    pieces.return?.().catch(() => {});
  }
}

/** Verifies one capture and writes its packs. */
export class CheckpointWriter {
  readonly #stores: PackStores;
  /** Of all areas together, since only the root says which an object belongs to. */
  readonly #limits: Limits;
  readonly #options: ReceiveOptions;
  readonly #family: string;
  readonly #verifier: Verifier;
  readonly #segments: Map<number, string>;
  #position: number;
  #pack = new PackBuilder();
  #writing: Promise<void> = Promise.resolve();
  readonly #received = { chunkBytes: 0, treeBytes: 0, repeats: 0 };
  #storedBytes = 0;

  constructor(stores: PackStores, limits: CaptureLimits, options: ReceiveOptions) {
    const { base, conversation, writer } = options;
    this.#stores = stores;
    this.#limits = sumOf(limits);
    this.#options = options;
    // Not at random: a first turn's draft may be merged with an edit that has no base either.
    this.#family = base?.family ?? derivedId(writer.sessionId, "family");
    this.#verifier = new Verifier(base?.graph.copy() ?? new ObjectGraph(), conversation, limits, base?.recent);
    this.#segments = new Map(base?.holds.map(({ position, segmentId }) => [position, segmentId]));
    this.#position = (base?.holds.at(-1)?.position ?? 0) + 1;
  }

  async run(): Promise<StagedCheckpoint> {
    const { stream, signal } = this.#options;
    try {
      let root: ObjectId = "";
      let skipped: Skipped = { count: 0, paths: [] };
      for await (const record of readStream(untilAborted(stream, signal))) {
        if (record.type === "root") root = record.id;
        else if (record.type === "end") skipped = record.skipped;
        else await this.#take(record);
      }
      return await this.#stage(root, skipped);
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      throw new TurnholdError(
        "guest_misbehaved",
        `The computer sent a checkpoint that is not valid: ${error.message}. Nothing was committed; run the turn again.`,
        { cause: error },
      );
    }
  }

  async #take({ kind, frame, objects }: Extract<StreamRecord, { type: "block" }>): Promise<void> {
    const received = this.#received;
    const { maxBytes, maxEntries } = this.#limits;
    const position = this.#position;
    let news = 0;
    const indexed = objects.map((object, at) => {
      const id = idOf(object);
      const placement = { position, ordinal: this.#pack.objectCount + at };
      if (kind === TREE) received.treeBytes += object.length;
      else received.chunkBytes += object.length - 1;
      const verifier = this.#verifier;
      const isNew =
        kind === TREE ? verifier.addTree(id, object, placement) : verifier.addChunk(id, object.length, placement);
      if (isNew) news++;
      return { ordinal: placement.ordinal, size: object.length, id };
    });
    received.repeats += objects.length - news;
    if (received.chunkBytes > maxBytes) throw tooLarge(`together they hold more than ${maxBytes} bytes`);
    must(received.treeBytes <= maxEntries * ENTRY_BYTES + maxBytes / 64 + MAX_TREE_BYTES, "its trees are too long");
    must(received.repeats <= maxEntries + maxBytes / 4096, "it repeats itself");

    if (news > 0) {
      const segmentId = this.#segments.get(position) ?? randomUUID();
      this.#segments.set(position, segmentId);
      this.#pack.add(segmentId, frame, indexed);
    }
    if (this.#pack.isFull) await this.#startWriting(this.#closePack());
    // Blocks that are already buffered would otherwise be hashed in one long turn of the event loop.
    else if (frame.length > 16 << 10 || objects.length > 256 || received.repeats > 256) await setImmediate();
  }

  async #stage(root: ObjectId, skipped: Skipped): Promise<StagedCheckpoint> {
    const { base, writer, keepsFiles, services } = this.#options;
    this.#borrow();
    const verified = this.#verifier.finish(root, this.#segments);
    const checkpoint = { id: randomUUID(), family: this.#family, services, ...verified };
    const isAllowed = !keepsFiles || isDeepStrictEqual(filesOf(checkpoint.areas), filesOf(base?.areas));
    must(isAllowed, "it changes the files of a turn that may only read");
    const last = this.#pack.objectCount > 0 ? this.#closePack() : undefined;
    const isInline = last && this.#stores.own === POSTGRES && last.bytes.length <= INLINE_PACK_BYTES;
    if (last && !isInline) await this.#startWriting(last);
    await this.#writing;
    return {
      id: checkpoint.id,
      bytes: checkpoint.bytes,
      entries: checkpoint.entries,
      storedBytes: this.#storedBytes,
      skipped: skipped.paths.map((path) => Buffer.from(path, "latin1").toString()),
      skippedCount: skipped.count,
      checkpoint,
      baseId: base?.id,
      writer,
      inlinePack: isInline ? last : undefined,
      lastPack: last,
    };
  }

  /** Only trees need an order, so a segment that is new to this checkpoint can come last. */
  #borrow(): void {
    const { borrowed } = this.#options;
    if (!borrowed) return;
    const positions = new Map([...this.#segments].map(([position, segmentId]) => [segmentId, position]));
    let last = this.#position;
    for (const [id, { segmentId, ordinal, length }] of borrowed) {
      const position = positions.get(segmentId) ?? ++last;
      positions.set(segmentId, position);
      this.#segments.set(position, segmentId);
      this.#verifier.addChunk(id, length + 1, { position, ordinal });
    }
  }

  #closePack(): NewPack {
    const pack = this.#pack.finish();
    this.#pack = new PackBuilder();
    this.#position++;
    this.#storedBytes += pack.segments.reduce((sum, { index }) => sum + index.length, pack.bytes.length);
    return pack;
  }

  /** One pack is written while the next one fills. */
  async #startWriting(pack: NewPack): Promise<void> {
    await this.#writing;
    this.#writing = this.#write(pack);
    this.#writing.catch(() => {});
  }

  async #write({ id, bytes, objectBytes, segments: [segment] }: NewPack): Promise<void> {
    const { writer, signal } = this.#options;
    const store = this.#stores.own;
    const pack = [id, this.#family, store, bytes.length, objectBytes, writer.runId, writer.attempt];
    await writer.write((tx) =>
      tx.query(
        `WITH pack AS (
           INSERT INTO packs (id, family, store, size, object_bytes, run_id, attempt, state)
           VALUES ($1, $2, $3, $4, $5, $6, $7, 'live')
         ), review AS (
           INSERT INTO pack_reviews (family, store, run_id, attempt) VALUES ($2, $3, $6, $7)
         )
         INSERT INTO segments (id, pack_id, start, index) VALUES ($8, $1, $9, $10)`,
        [...pack, segment?.id, segment?.start, segment?.index],
      ),
    );
    await this.#stores.put({ packId: id, store }, bytes, signal);
  }
}
