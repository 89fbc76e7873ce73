import { TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { Checkpoint, StagedCheckpoint, WritingAttempt } from "./checkpoint.js";
import { Collection, type CollectReport } from "./collect.js";
import type { CaptureLimits } from "./format/areas.js";
import { type Limits, NO_LIMITS, TREE } from "./format/object.js";
import { findCheckpoint, requireKnownAreas, restoreStream, select, verifyRecord } from "./load.js";
import { PackStores, type StoreAccess } from "./pack-stores.js";
import { CheckpointWriter, type ReceiveOptions } from "./receive.js";
import { damagedCheckpoint, SegmentReader } from "./segment-reader.js";
import type { CheckpointStore } from "./store.js";

export interface CheckpointOptions extends Partial<Limits>, StoreAccess {
  maxHomeBytes?: number;
  maxHomeEntries?: number;
  /** Default: Postgres. */
  store?: CheckpointStore;
  /** How many turns are kept for each session, and apart from them how many uploads. */
  keep?: number;
  /** The sum of the sizes of a session's outputs. */
  maxTotalOutputBytes?: number;
}

function whole(name: string, value: number, most: number): number {
  if (Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw new TurnholdError(
    "invalid_settings",
    `Checkpoints: ${name} is ${value}. Give a whole number from 1 to ${most}.`,
  );
}

export function limitsOf({ maxBytes = 2 ** 31, maxEntries = 1_000_000 }: Partial<Limits>): Limits {
  return { maxBytes, maxEntries };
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
  readonly keep: number;

  constructor(db: Database, options: CheckpointOptions = {}) {
    const { store, keep = 50 } = options;
    const { maxBytes, maxEntries } = limitsOf(options);
    this.limits = {
      maxBytes: whole("maxBytes", maxBytes, NO_LIMITS.maxBytes),
      maxEntries: whole("maxEntries", maxEntries, NO_LIMITS.maxEntries),
    };
    // Twice the default size of HOME, since each name of a hard link counts and package managers make many.
    const { maxHomeBytes = 2 ** 32, maxHomeEntries = 1_000_000 } = options;
    const home = {
      maxBytes: whole("maxHomeBytes", maxHomeBytes, NO_LIMITS.maxBytes),
      maxEntries: whole("maxHomeEntries", maxHomeEntries, NO_LIMITS.maxEntries),
    };
    this.captureLimits = { workspace: this.limits, home };
    const { maxTotalOutputBytes = 10 * 2 ** 30 } = options;
    this.maxTotalOutputBytes = whole("maxTotalOutputBytes", maxTotalOutputBytes, Number.MAX_SAFE_INTEGER);
    this.keep = whole("keep", keep, Number.MAX_SAFE_INTEGER);
    this.db = db;
    this.store = store;
    this.stores = new PackStores(db, store, options);
    this.reader = new SegmentReader(db, this.stores);
  }

  /** Loads and verifies all that describes one of the session's checkpoints. `read` verifies the file data. */
  async open(
    checkpointId: string,
    { sessionId }: Pick<WritingAttempt, "sessionId">,
    signal: AbortSignal,
  ): Promise<Checkpoint> {
    const record = await findCheckpoint(this.db, sessionId, checkpointId);
    if (!record) throw damagedCheckpoint(checkpointId, `session "${sessionId}" does not have it`);
    const selections = select(record, await this.reader.locate(record.holds.map(({ segmentId }) => segmentId)));
    const checkpoint = await verifyRecord(record, selections, this.reader.read(selections, TREE, signal));
    requireKnownAreas(checkpoint);
    return checkpoint;
  }

  /** The stream for a guest's `restore`. */
  read(checkpoint: Checkpoint, signal: AbortSignal): AsyncIterable<Uint8Array> {
    return restoreStream(this.reader, checkpoint, signal);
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
