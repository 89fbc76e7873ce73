import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { summarizeChanges } from "../checkpoint/files/changes.js";
import { resolveRecoveryPoint, rewind } from "../checkpoint/timeline.js";
import type { Attempt } from "../runs/attempt.js";
import { retireWarm } from "./computer-records.js";

/** Carries out a run that moves its session's recovery point. It needs no computer. */
export async function rewindSession(attempt: Attempt, checkpoints: Checkpoints, to: string | null): Promise<void> {
  const { sessionId, runId, componentId } = attempt.claim;
  // Afresh: while it waited, retention may have dropped the checkpoint, or a first turn have set the session up.
  const checkpointId = await resolveRecoveryPoint(attempt.db, sessionId, to ?? "start");
  const changes = await summarizeChanges(attempt.signal, (pace) =>
    checkpoints.comparison(sessionId, "latest", checkpointId ?? "base", pace),
  );
  await attempt.complete({ content: "", metadata: {}, ...changes }, async (tx) => {
    await rewind(tx, sessionId, checkpointId, runId);
    await retireWarm(tx, sessionId, componentId);
  });
}
