import type { Checkpoints } from "../../checkpoint/checkpoints.js";
import { findCheckpoint, isKept, requireKnownFormat } from "../../checkpoint/load.js";
import { hasCode } from "../../core/errors.js";
import { notKept, type Point, resolvePoint } from "../../sessions/timeline.js";
import { twoBases } from "../diff/bases.js";
import type { Comparison } from "../diff/changes.js";
import { type ObjectHolder, ObjectReader } from "./object-reader.js";
import type { TimeSlicer } from "./pace.js";
import { Snapshot } from "./snapshot.js";

/** The workspace of a checkpoint that is in hand. With no root, it is empty. */
export async function snapshotOf(
  { reader }: Checkpoints,
  holder: ObjectHolder | undefined,
  pace: TimeSlicer,
): Promise<Snapshot> {
  const objects = new ObjectReader(reader, holder ?? { id: "", holds: [] }, pace);
  return holder?.root ? Snapshot.open(objects, holder.root, holder.id) : new Snapshot(objects);
}

/** What `snapshotOf` needs of a kept checkpoint. It reads no tree. */
export async function findHolder({ db }: Checkpoints, sessionId: string, checkpointId: string): Promise<ObjectHolder> {
  const record = await findCheckpoint(db, sessionId, checkpointId);
  if (!record) throw notKept(sessionId, checkpointId);
  requireKnownFormat(record);
  return {
    id: record.id,
    holds: record.holds,
    root: record.root.toString("latin1"),
    services: record.services ?? undefined,
    isKept: () => isKept(db, record.id),
  };
}

export interface NamedSnapshot {
  snapshot: Snapshot;
  point?: Point;
  /** The workspace of that checkpoint's base. */
  base(): Promise<Snapshot>;
}

/** The workspace of a checkpoint that is named as `resolvePoint` takes it. */
export async function snapshotAt(
  checkpoints: Checkpoints,
  sessionId: string,
  name: string | null,
  pace: TimeSlicer,
): Promise<NamedSnapshot> {
  const point = await resolvePoint(checkpoints.db, sessionId, name);
  const holder = point && (await findHolder(checkpoints, sessionId, point.checkpointId));
  const snapshot = await snapshotOf(checkpoints, holder, pace);
  const base = async (): Promise<Snapshot> =>
    point?.kind === "base"
      ? snapshot
      : (await snapshotAt(checkpoints, sessionId, point?.baseId ?? null, pace)).snapshot;
  return { point, snapshot, base };
}

const OPENING_TRIES = 4;

/** An open run's savepoint may be replaced between the look-up of its name and the first read. `open` does both. */
export async function despiteMoves<Opened>(open: () => Promise<Opened>): Promise<Opened> {
  for (let tries = 1; ; tries++) {
    try {
      return await open();
    } catch (error) {
      if (tries === OPENING_TRIES || !hasCode(error, "checkpoint_not_found")) throw error;
    }
  }
}

/** On either side, "base" is the base of the other. */
export async function comparison(
  checkpoints: Checkpoints,
  sessionId: string,
  from: string,
  to: string,
  pace: TimeSlicer,
): Promise<Comparison> {
  const open = (name: string): Promise<NamedSnapshot> => snapshotAt(checkpoints, sessionId, name, pace);
  if (from === "base" || to === "base") {
    const other = await open(from === "base" ? to : from);
    const base = await other.base();
    return from === "base" ? [base, other.snapshot, async () => base] : [other.snapshot, base, async () => base];
  }
  const before = await open(from);
  // A name that moves must not differ from itself.
  const after = to === from ? before : await open(to);
  const shareBase = (before.point?.baseId ?? null) === (after.point?.baseId ?? null);
  return [before.snapshot, after.snapshot, shareBase ? after.base : twoBases(before.snapshot, before.base, after.base)];
}
