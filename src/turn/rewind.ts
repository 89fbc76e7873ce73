import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { retireWarm } from "../computers/records.js";
import type { Attempt } from "../queue/attempt.js";
import { resolveRecoveryPoint, rewind } from "../sessions/timeline.js";
import { comparison } from "../workspace/browse/snapshots.js";
import { summarizeChanges } from "../workspace/diff/changes.js";

/** Carries out a run that moves its session's recovery point. It needs no computer. */
export async function rewindSession(attempt: Attempt, checkpoints: Checkpoints, to: string | null): Promise<void> {
  const { sessionId, runId, componentId } = attempt.claim;
  // Afresh: while it waited, retention may have dropped the checkpoint, or a first turn have set the session up.
  const checkpointId = await resolveRecoveryPoint(attempt.db, sessionId, to ?? "start");
  const changes = await summarizeChanges(attempt.signal, (pace) =>
    comparison(checkpoints, sessionId, "latest", checkpointId ?? "base", pace),
  );
  await attempt.complete({ content: "", metadata: {}, ...changes }, async (tx) => {
    await rewind(tx, sessionId, checkpointId, runId);
    await retireWarm(tx, sessionId, componentId);
  });
}
