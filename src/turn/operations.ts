import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { TurnholdError } from "../core/errors.js";
import type { Operation } from "../core/workspace.js";
import type { Attempt } from "../queue/attempt.js";
import { announcesCommits } from "../sessions/commit-calls.js";
import { requireCurrentDraft } from "../sessions/drafts.js";
import { resolveRecoveryPoint } from "../sessions/timeline.js";
import { comparison } from "../workspace/browse/snapshots.js";
import { summarizeChanges } from "../workspace/diff/changes.js";
import { checkUpload } from "../workspace/sources/upload.js";
import { commit } from "./commit.js";
import { markIfNetworked } from "./computer.js";
import { runInComputer } from "./computer-run.js";
import { runExec } from "./exec.js";
import { runGit } from "./git/run.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { runServiceChange } from "./service-run.js";
import { commitDraft } from "./unfinished.js";
import { writeUploads } from "./workspace.js";

/** A run that changes the session without a turn of the harness. */
export async function runOperation(attempt: Attempt, agent: SandboxedAgent, operation: Operation): Promise<void> {
  const { computers } = agent;
  const { checkpoints } = computers;
  const unstarted = (error: unknown): Promise<never> => computers.handBack(attempt, "unstarted", error);
  if (operation.kind === "rewind") return rewindSession(attempt, checkpoints, operation.checkpointId).catch(unstarted);
  if (operation.kind === "keep")
    return keepDraft(attempt, checkpoints, operation.runId, agent.announce).catch(unstarted);
  if (operation.kind === "service") return runServiceChange(attempt, agent, operation);
  if (operation.kind === "push" || operation.kind === "sync") return runGit(attempt, agent, operation);
  if (operation.kind === "exec") return runExec(attempt, agent, operation);
  if (operation.kind !== "upload") throw new TurnholdError("internal_error", `A ${operation.kind} cannot be run.`);
  // Before the computer if the session has its files, so that a conflict does not cost it its warm one.
  const hasFiles = attempt.claim.checkpointId !== null;
  if (hasFiles) await checkUpload(attempt, checkpoints, operation).catch(unstarted);
  await runInComputer(attempt, agent, "upload", async (turn) => {
    await markIfNetworked(turn);
    if (!hasFiles) await checkUpload(attempt, checkpoints, operation);
    await attempt.step("upload", () => writeUploads(turn, operation.files));
    return {};
  });
}

/** Carries out a run that moves its session's recovery point. It needs no computer. */
export async function rewindSession(attempt: Attempt, checkpoints: Checkpoints, to: string | null): Promise<void> {
  const { sessionId } = attempt.claim;
  // Afresh: while it waited, retention may have dropped the checkpoint, or a first turn have set the session up.
  const checkpointId = await resolveRecoveryPoint(attempt.db, sessionId, to ?? "start");
  const changes = await summarizeChanges(attempt.signal, (pace) =>
    comparison(checkpoints, sessionId, "latest", checkpointId ?? "base", pace),
  );
  await commit(attempt, { result: { content: "", ...changes } }, { rewindTo: checkpointId });
}

/**
 * Carries out a run that makes a draft its session's recovery point. It needs no computer. A process without the agent
 * cannot say whether that `hasHook`, and goes by the session's last commit.
 */
export async function keepDraft(
  attempt: Attempt,
  checkpoints: Checkpoints,
  runId: string,
  hasHook?: boolean,
): Promise<void> {
  // Afresh: while it waited, another run may have committed.
  const draft = await requireCurrentDraft(attempt.db, attempt.claim.sessionId, runId);
  const announce = hasHook ?? (await announcesCommits(attempt.db, attempt.claim.sessionId));
  await commitDraft(attempt, { checkpoints, announce }, draft);
}
