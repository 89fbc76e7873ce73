import type { Checkpoint, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { StagedOutputs } from "../checkpoint/output-holds.js";
import type { SessionComputer } from "../computers/session-computer.js";
import type { RunFiles } from "../core/run.js";
import type { Attempt } from "../queue/attempt.js";
import { totalOutputBytes } from "../sessions/outputs.js";
import { resolvePoint } from "../sessions/timeline.js";
import { shown } from "../workspace/browse/names.js";
import type { ObjectHolder } from "../workspace/browse/object-reader.js";
import { TimeSlicer } from "../workspace/browse/pace.js";
import type { Snapshot } from "../workspace/browse/snapshot.js";
import { findHolder, snapshotOf } from "../workspace/browse/snapshots.js";
import { twoBases } from "../workspace/diff/bases.js";
import { type Comparison, summarizeChanges } from "../workspace/diff/changes.js";
import { MAX_OUTPUTS, stageOutputs } from "../workspace/outputs.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";

const MAX_WORK_TREE_WARNINGS = 5;

/** What finding the changes needs of a turn. Without a computer, nothing is remembered for the next. */
export interface ChangeScope {
  attempt: Attempt;
  agent: Pick<SandboxedAgent, "checkpoints">;
  computer: Partial<Pick<SessionComputer, "checkpoint" | "base" | "outputBytes">>;
}

async function baseOf({ attempt, agent, computer }: ChangeScope): Promise<ObjectHolder | null> {
  if (computer.base !== undefined) return computer.base;
  const { sessionId } = attempt.claim;
  const point = await resolvePoint(attempt.db, sessionId, "base");
  computer.base = point ? await findHolder(agent.checkpoints, sessionId, point.checkpointId) : null;
  return computer.base;
}

/** What the run's changes are counted from. Ask before its first savepoint. */
export async function recoveryPointOf({ attempt, agent, computer }: ChangeScope): Promise<ObjectHolder | undefined> {
  const { sessionId, checkpointId } = attempt.claim;
  // A computer that was restored from a savepoint has a part of the run's changes.
  if (computer.checkpoint && !attempt.savepoint) return computer.checkpoint;
  return checkpointId ? findHolder(agent.checkpoints, sessionId, checkpointId) : undefined;
}

/** Outputs outlive retention, so their sum has a limit of its own. What is over it is refused, and nothing is dropped. */
async function outputsOf(
  { attempt, agent, computer }: ChangeScope,
  sides: [Snapshot, Snapshot],
  checkpoint: Checkpoint,
): Promise<StagedOutputs> {
  const most = agent.checkpoints.maxTotalOutputBytes;
  const total = computer.outputBytes ?? (await totalOutputBytes(attempt.db, attempt.claim.sessionId));
  const outputs = await stageOutputs(...sides, checkpoint, Math.max(0, most - total));
  computer.outputBytes = total + outputs.bytes;
  const warn = (why: string): void => attempt.report.warn(`Some outputs are only in the checkpoint: ${why}`);
  if (!outputs.complete) warn(`a run lists ${MAX_OUTPUTS}, with paths of up to 1 KiB`);
  if (!outputs.fitted) warn(`the session's would pass ${most} bytes. Raise checkpoints.maxTotalOutputBytes`);
  return outputs;
}

export interface Changes {
  /** For the run's result. */
  files: RunFiles;
  outputs: StagedOutputs | undefined;
}

/** What a capture changed. A warm turn finds the trees that this takes in memory. `newBase` is to commit with it. */
export async function findChanges(
  turn: ChangeScope,
  previous: ObjectHolder | undefined,
  { checkpoint, lastPack }: StagedCheckpoint,
  kind: "turn" | "upload" | "push" | "sync" | "edit" | "exec",
  newBase?: StagedCheckpoint,
): Promise<Changes> {
  const { signal, report } = turn.attempt;
  const { checkpoints } = turn.agent;
  const sides = async (pace: TimeSlicer): Promise<[Snapshot, Snapshot]> => [
    await snapshotOf(checkpoints, previous, pace),
    await snapshotOf(checkpoints, { ...checkpoint, lastPack }, pace),
  ];
  const base = async (pace: TimeSlicer): Promise<Snapshot> => {
    const holder = await baseOf(turn);
    return snapshotOf(checkpoints, holder ? { ...holder, recent: checkpoint.recent } : undefined, pace);
  };
  const compare = async (pace: TimeSlicer): Promise<Comparison> => {
    const [from, to] = await sides(pace);
    if (!newBase) return [from, to, () => base(pace)];
    const holder = { ...newBase.checkpoint, lastPack: newBase.lastPack };
    const moved = (): Promise<Snapshot> => snapshotOf(checkpoints, holder, pace);
    return [from, to, twoBases(from, () => base(pace), moved)];
  };
  const workTrees: string[] = [];
  const changes = await summarizeChanges(signal, compare, (path) => void workTrees.push(path));
  for (const path of workTrees.slice(0, MAX_WORK_TREE_WARNINGS))
    report.warn(
      `${shown([path])} is a git worktree. Its files are kept, but reach the patch only once they are merged into the workspace`,
    );
  const outputs = kind === "turn" ? await outputsOf(turn, await sides(new TimeSlicer(signal)), checkpoint) : undefined;
  if (!changes)
    report.warn("Could not list the changed files: they lie too deep, or they or the ignore rules take too long");
  return { files: { ...changes, outputs: outputs?.files.map(({ entry: _entry, ...file }) => file) }, outputs };
}
