import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { CaptureLimits } from "../protocol/checkpoint/areas.js";
import { type Limits, NO_LIMITS, TREE } from "../protocol/checkpoint/object.js";
import { TurnholdError } from "../protocol/errors.js";
import { type CheckReport, check } from "./check.js";
import type { Checkpoint, CheckpointKind, StagedCheckpoint, Writer } from "./checkpoint.js";
import { Collection, type CollectReport } from "./collect.js";
import type { Comparison } from "./files/changes.js";
import { type Holder, ObjectReader } from "./files/object-reader.js";
import type { Pace } from "./files/pace.js";
import { Snapshot } from "./files/snapshot.js";
import { findCheckpoint, requireKnownAreas, requireKnownFormat, restoreStream, select, verifyRecord } from "./load.js";
import { PackStores } from "./pack-stores.js";
import { type Companions, publish } from "./publish.js";
import { type ReceiveOptions, Reception } from "./receive.js";
import { damagedCheckpoint, SegmentReader } from "./segment-reader.js";
import type { CheckpointStore } from "./store.js";
import { notKept, type Point, resolvePoint } from "./timeline.js";

export type { CheckProblem, CheckReport } from "./check.js";
export type { Checkpoint, CheckpointKind, Conversation, StagedCheckpoint, Writer } from "./checkpoint.js";
export type { CollectReport } from "./collect.js";

export interface CheckpointOptions extends Partial<Limits> {
  maxHomeBytes?: number;
  maxHomeEntries?: number;
  /** Default: Postgres. */
  store?: CheckpointStore;
  /** How many turns are kept for each session, and apart from them how many uploads. */
  keep?: number;
  /** The sum of the sizes of a session's outputs. */
  maxTotalOutputBytes?: number;
  /** For a command that has no agent to name its store: any folder that a pack's row names is read. */
  opensFolders?: boolean;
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
  readonly #db: Database;
  readonly #store: CheckpointStore | undefined;
  readonly #stores: PackStores;
  readonly #reader: SegmentReader;
  readonly #keep: number;

  constructor(db: Database, options: CheckpointOptions = {}) {
    const { store, keep = 50, opensFolders } = options;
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
    this.#keep = whole("keep", keep, Number.MAX_SAFE_INTEGER);
    this.#db = db;
    this.#store = store;
    this.#stores = new PackStores(db, store, { opensFolders });
    this.#reader = new SegmentReader(db, this.#stores);
  }

  /** Loads and verifies all that describes one of the session's checkpoints. `read` verifies the file data. */
  async open(checkpointId: string, { sessionId }: Pick<Writer, "sessionId">, signal: AbortSignal): Promise<Checkpoint> {
    const record = await findCheckpoint(this.#db, sessionId, checkpointId);
    if (!record) throw damagedCheckpoint(checkpointId, `session "${sessionId}" does not have it`);
    const selections = select(record, await this.#reader.locate(record.holds.map(({ segmentId }) => segmentId)));
    const checkpoint = await verifyRecord(record, selections, this.#reader.read(selections, TREE, signal));
    requireKnownAreas(checkpoint);
    return checkpoint;
  }

  /** The stream for a guest's `restore`. */
  read(checkpoint: Checkpoint, signal: AbortSignal): AsyncIterable<Uint8Array> {
    return restoreStream(this.#reader, checkpoint, signal);
  }

  /** The workspace of a checkpoint that is in hand. With no root, it is empty. */
  async snapshot(holder: Holder | undefined, pace: Pace): Promise<Snapshot> {
    const objects = new ObjectReader(this.#reader, holder ?? { id: "", holds: [] }, pace);
    return holder?.root ? Snapshot.open(objects, holder.root) : new Snapshot(objects);
  }

  /** What `snapshot` needs of a kept checkpoint. Unlike `open`, it reads no tree. */
  async find(sessionId: string, checkpointId: string): Promise<Holder> {
    const record = await findCheckpoint(this.#db, sessionId, checkpointId);
    if (!record) throw notKept(sessionId, checkpointId);
    requireKnownFormat(record);
    return { id: record.id, holds: record.holds, root: record.root.toString("latin1") };
  }

  /** The workspace of a checkpoint that is named as `resolvePoint` takes it. */
  async snapshotAt(sessionId: string, name: string, pace: Pace): Promise<{ snapshot: Snapshot; point?: Point }> {
    const point = await resolvePoint(this.#db, sessionId, name);
    return { point, snapshot: await this.snapshot(point && (await this.find(sessionId, point.checkpointId)), pace) };
  }

  async comparison(sessionId: string, from: string, to: string, pace: Pace): Promise<Comparison> {
    const open = async (name: string): Promise<Snapshot> => (await this.snapshotAt(sessionId, name, pace)).snapshot;
    const [before, after] = [await open(from), await open(to)];
    return [before, after, async () => (from === "base" ? before : open("base"))];
  }

  /** Verifies a guest's capture and stores what is new in it. */
  receive(options: ReceiveOptions): Promise<StagedCheckpoint> {
    return new Reception(this.#stores, options.limits ?? this.captureLimits, options).run();
  }

  /** Call it in the transaction that finishes the run, with the session locked. The result is good once that commits. */
  async publish(
    tx: Sql,
    staged: StagedCheckpoint,
    kind: CheckpointKind = "turn",
    companions: Companions = {},
  ): Promise<Checkpoint> {
    await publish(tx, this.#stores, staged, kind, this.#keep, companions);
    return staged.checkpoint;
  }

  /** Frees what no checkpoint and no live attempt holds, in this store and in Postgres. */
  collect(signal: AbortSignal): Promise<CollectReport> {
    return new Collection(this.#db, this.#stores, signal).run();
  }

  /** Reads every kept checkpoint whole. It also opens any folder that a pack's row names. */
  check({ sessionId, signal }: { sessionId?: string; signal?: AbortSignal } = {}): Promise<CheckReport> {
    const stores = new PackStores(this.#db, this.#store, { opensFolders: true });
    return check(this.#db, stores, sessionId, signal ?? new AbortController().signal);
  }
}
