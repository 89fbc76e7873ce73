import type { Checkpoints } from "../../checkpoint/checkpoints.js";
import { findCheckpoint, isKept, requireKnownFormat } from "../../checkpoint/load.js";
import { hasCode } from "../../core/errors.js";
import { notKept, type Point, resolvePoint } from "../../sessions/timeline.js";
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
    isKept: () => isKept(db, record.id),
  };
}

/** The workspace of a checkpoint that is named as `resolvePoint` takes it. */
export async function snapshotAt(
  checkpoints: Checkpoints,
  sessionId: string,
  name: string,
  pace: TimeSlicer,
): Promise<{ snapshot: Snapshot; point?: Point }> {
  const point = await resolvePoint(checkpoints.db, sessionId, name);
  const holder = point && (await findHolder(checkpoints, sessionId, point.checkpointId));
  return { point, snapshot: await snapshotOf(checkpoints, holder, pace) };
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

export async function comparison(
  checkpoints: Checkpoints,
  sessionId: string,
  from: string,
  to: string,
  pace: TimeSlicer,
): Promise<Comparison> {
  const open = async (name: string): Promise<Snapshot> =>
    (await snapshotAt(checkpoints, sessionId, name, pace)).snapshot;
  const before = await open(from);
  // A name that moves must not differ from itself.
  const after = to === from ? before : await open(to);
  return [before, after, async () => (from === "base" ? before : open("base"))];
}
