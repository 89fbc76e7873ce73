import type { z } from "zod";
import { parse } from "../core/parse.js";
import type { Database } from "../db/database.js";
import type { Checkpoint, StagedCheckpoint } from "./checkpoint.js";
import { Collection, type CollectReport } from "./collect.js";
import type { CaptureLimits } from "./format/areas.js";
import { type Limits, TREE } from "./format/object.js";
import { findCheckpoint, requireKnownAreas, restoreStream, select, verifyRecord } from "./load.js";
import { checkpointLimitsSchema } from "./options.js";
import { PackStores, type StoreAccess } from "./pack-stores.js";
import { CheckpointWriter, type ReceiveOptions } from "./receive.js";
import { damagedCheckpoint, SegmentReader } from "./segment-reader.js";
import type { CheckpointStore } from "./store.js";

export interface CheckpointOptions extends z.input<typeof checkpointLimitsSchema>, StoreAccess {
  /** Default: Postgres. */
  store?: CheckpointStore;
}

/** The host's side of checkpoints, for one store. */
export class Checkpoints {
  /** The workspace's. */
  readonly limits: Limits;
  readonly captureLimits: CaptureLimits;
  readonly maxTotalOutputBytes: number;
  readonly db: Database;
  readonly store: CheckpointStore | undefined;
  readonly stores: PackStores;
  readonly reader: SegmentReader;
  /** How many turns are kept for each session, and apart from them how many checkpoints of each other kind. */
  readonly keep: number;

  constructor(db: Database, options: CheckpointOptions = {}) {
    const limits = parse(checkpointLimitsSchema, options, "invalid_settings", "checkpoints");
    this.limits = { maxBytes: limits.maxBytes, maxEntries: limits.maxEntries };
    const home = { maxBytes: limits.maxHomeBytes, maxEntries: limits.maxHomeEntries };
    this.captureLimits = { workspace: this.limits, home };
    this.maxTotalOutputBytes = limits.maxTotalOutputBytes;
    this.keep = limits.keep;
    this.db = db;
    this.store = options.store;
    this.stores = new PackStores(db, options.store, options);
    this.reader = new SegmentReader(db, this.stores);
  }

  /** Loads and verifies all that describes one of the session's checkpoints. `read` verifies the file data. */
  async open(checkpointId: string, { sessionId }: { sessionId: string }, signal: AbortSignal): Promise<Checkpoint> {
    const record = await findCheckpoint(this.db, sessionId, checkpointId);
    if (!record) throw damagedCheckpoint(checkpointId, `session "${sessionId}" does not have it`);
    const selections = select(record, await this.reader.locate(record.holds.map(({ segmentId }) => segmentId)));
    const checkpoint = await verifyRecord(record, selections, this.reader.read(selections, TREE, signal));
    requireKnownAreas(checkpoint);
    return checkpoint;
  }

  /** The stream for a guest's `restore`. */
  read(
    checkpoint: Checkpoint,
    signal: AbortSignal,
    onProgress?: (fraction: number) => void,
  ): AsyncIterable<Uint8Array> {
    return restoreStream(this.reader, checkpoint, signal, onProgress);
  }

  /** Verifies a guest's capture and stores what is new in it. */
  receive(options: ReceiveOptions): Promise<StagedCheckpoint> {
    return new CheckpointWriter(this.stores, options.limits ?? this.captureLimits, options).run();
  }

  /** Frees what no checkpoint and no live attempt holds, in this store and in Postgres. */
  collect(signal: AbortSignal): Promise<CollectReport> {
    return new Collection(this.db, this.stores, signal).run();
  }
}
