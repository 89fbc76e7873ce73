import type { Checkpoint, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { StagedOutputs } from "../checkpoint/output-holds.js";
import type { RecentObjects } from "../checkpoint/recent-objects.js";
import type { RunFiles } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import { totalOutputBytes } from "../sessions/outputs.js";
import { publishCheckpoint } from "../sessions/publish.js";
import { resolvePoint } from "../sessions/timeline.js";
import { shown } from "../workspace/browse/names.js";
import type { ObjectHolder } from "../workspace/browse/object-reader.js";
import { TimeSlicer } from "../workspace/browse/pace.js";
import type { Snapshot } from "../workspace/browse/snapshot.js";
import { findHolder, snapshotOf } from "../workspace/browse/snapshots.js";
import { summarizeChanges } from "../workspace/diff/changes.js";
import { MAX_OUTPUTS, stageOutputs } from "../workspace/outputs.js";

const MAX_WORK_TREE_WARNINGS = 5;

export interface Capture {
  staged: StagedCheckpoint;
  /** The recovery point. */
  previous: ObjectHolder | undefined;
  kind: "turn" | "upload";
  announce: boolean | undefined;
}

export interface Results {
  /** For the run's completion. */
  fields: RunFiles;
  /** In place of `Checkpoints.publish`, and still one statement. */
  publish(tx: Sql): Promise<Checkpoint>;
}

/** A session's base, for as long as its computer is warm: any turn that touches an ignored file has to consult it. */
const bases = new WeakMap<RecentObjects, ObjectHolder | undefined>();

async function baseOf(
  attempt: Attempt,
  checkpoints: Checkpoints,
  recent: RecentObjects,
): Promise<ObjectHolder | undefined> {
  if (bases.has(recent)) return bases.get(recent);
  const { sessionId } = attempt.claim;
  const point = await resolvePoint(attempt.db, sessionId, "base");
  const base = point && { ...(await findHolder(checkpoints, sessionId, point.checkpointId)), recent };
  bases.set(recent, base);
  return base;
}

/** What a session's outputs come to, for as long as its computer is warm. A turn that fails takes the computer with it. */
const outputTotals = new WeakMap<RecentObjects, number>();

/** Outputs outlive retention, so their sum has a limit of its own. What is over it is refused, and nothing is dropped. */
async function outputsOf(
  attempt: Attempt,
  { maxTotalOutputBytes: most }: Checkpoints,
  sides: [Snapshot, Snapshot],
  checkpoint: Checkpoint,
): Promise<StagedOutputs> {
  const total = outputTotals.get(checkpoint.recent) ?? (await totalOutputBytes(attempt.db, attempt.claim.sessionId));
  const outputs = await stageOutputs(...sides, checkpoint, Math.max(0, most - total));
  outputTotals.set(checkpoint.recent, total + outputs.bytes);
  const warn = (why: string): void => attempt.report.warn(`Some outputs are only in the checkpoint: ${why}`);
  if (!outputs.complete) warn(`a run lists ${MAX_OUTPUTS}, with paths of up to 1 KiB`);
  if (!outputs.fitted) warn(`the session's would pass ${most} bytes. Raise checkpoints.maxTotalOutputBytes`);
  return outputs;
}

/** What a capture changed. A warm turn finds the trees that this takes in memory. */
export async function resultsOf(attempt: Attempt, checkpoints: Checkpoints, capture: Capture): Promise<Results> {
  const { staged, previous, kind, announce } = capture;
  const { checkpoint, lastPack } = staged;
  const sides = async (pace: TimeSlicer): Promise<[Snapshot, Snapshot]> => [
    await snapshotOf(checkpoints, previous, pace),
    await snapshotOf(checkpoints, { ...checkpoint, lastPack }, pace),
  ];
  const workTrees: string[] = [];
  const changes = await summarizeChanges(
    attempt.signal,
    async (pace) => [
      ...(await sides(pace)),
      async () => snapshotOf(checkpoints, await baseOf(attempt, checkpoints, checkpoint.recent), pace),
    ],
    (path) => void workTrees.push(path),
  );
  for (const path of workTrees.slice(0, MAX_WORK_TREE_WARNINGS))
    attempt.report.warn(
      `${shown([path])} is a git worktree. Its files are kept, but reach the patch only once they are merged into the workspace`,
    );
  const outputs =
    kind === "turn"
      ? await outputsOf(attempt, checkpoints, await sides(new TimeSlicer(attempt.signal)), checkpoint)
      : undefined;
  if (!changes)
    attempt.report.warn(
      "Could not list the changed files: they lie too deep, or they or the ignore rules take too long",
    );
  return {
    fields: { ...changes, outputs: outputs?.files.map(({ entry: _entry, ...file }) => file) },
    publish: (tx) => publishCheckpoint(tx, checkpoints, staged, kind, { outputs, announce }),
  };
}
