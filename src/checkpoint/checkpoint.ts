import type { DeclaredServices } from "../core/service.js";
import type { Transact } from "../db/sql.js";
import type { HarnessKind } from "../harness/definitions.js";
import type { RootFolders } from "./format/areas.js";
import type { ObjectGraph } from "./format/graph.js";
import type { ObjectId } from "./format/object.js";
import type { NewPack } from "./pack.js";
import type { RecentObjects } from "./recent-objects.js";

/** One attempt at a run. It is live while its run is RUNNING with this attempt number. */
export interface WritingAttempt {
  runId: string;
  attempt: number;
  sessionId: string;
  /** A transaction that has checked the fence and locked session, lane and run. Rejects with `lease_lost`. */
  write: Transact;
}

export interface Conversation {
  harness: HarnessKind;
  harnessVersion: string;
  nativeId: string;
}

/** Why a checkpoint was taken. All but `base` and `savepoint` become the session's recovery point. */
export type CheckpointKind = "base" | "setup" | "turn" | "upload" | "push" | "sync" | "edit" | "exec" | "savepoint";

/** A checkpoint's use of one segment. */
export interface SegmentHold {
  /** Segments in this order give every tree after the trees that it names. */
  position: number;
  segmentId: string;
  /** One bit for each object, by ordinal. */
  used: Buffer;
  usedBytes: number;
}

/**
 * A verified checkpoint, without its content. It never changes, and it names segments but no pack, so it stays
 * true through any collection for as long as the checkpoint is kept.
 */
export interface Checkpoint {
  readonly id: string;
  /** Absent until a harness has had a turn. */
  readonly conversation: Conversation | undefined;
  /** Absent until the session declares one. */
  readonly services?: DeclaredServices | undefined;
  readonly areas: RootFolders;
  /** File data of all areas, not counting holes. */
  readonly bytes: number;
  readonly entries: number;
  readonly family: string;
  readonly root: ObjectId;
  readonly graph: ObjectGraph;
  readonly holds: readonly SegmentHold[];
  readonly recent: RecentObjects;
}

/** A verified capture that no session points to yet. If it is never published, collection frees it. */
export interface StagedCheckpoint {
  readonly id: string;
  readonly bytes: number;
  readonly entries: number;
  /** What it adds in packs and their indexes. */
  readonly storedBytes: number;
  /** The first 100 sockets, FIFOs and devices, which are not kept. */
  readonly skipped: string[];
  readonly skippedCount: number;
  readonly checkpoint: Checkpoint;
  readonly baseId: string | undefined;
  readonly writer: WritingAttempt;
  /** A small pack for the Postgres store, which is written by the publishing transaction. */
  readonly inlinePack: NewPack | undefined;
  /** Inline or not, so that what is new can be read without the store. */
  readonly lastPack: NewPack | undefined;
}
