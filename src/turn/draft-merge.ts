import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { sessionMovedOn } from "../core/draft.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import { type CurrentDraft, copyDraft, requireCurrentDraft } from "../sessions/drafts.js";
import { publishCheckpoint, requireRecoveryPoint } from "../sessions/publish.js";
import { TimeSlicer } from "../workspace/browse/pace.js";
import { findHolder } from "../workspace/browse/snapshots.js";
import { findConflicts, mergeDraft } from "../workspace/merge/draft.js";
import { writerOf } from "./capture.js";

/** The draft with all that was edited since. Undefined if nothing was. */
export async function mergeEdits(
  attempt: Attempt,
  checkpoints: Checkpoints,
  { runId, draftId, parentId, latestId }: CurrentDraft,
): Promise<StagedCheckpoint | undefined> {
  if (latestId === parentId || latestId === null) return undefined;
  const { claim, signal } = attempt;
  const { sessionId } = claim;
  const sides = {
    parent: parentId ? await findHolder(checkpoints, sessionId, parentId) : undefined,
    draft: await checkpoints.open(draftId, claim, signal),
    edited: await findHolder(checkpoints, sessionId, latestId),
  };
  const pace = new TimeSlicer(signal);
  const conflicts = await findConflicts(checkpoints, sides, pace);
  if (conflicts.length > 0) throw sessionMovedOn({ sessionId, runId }, conflicts);
  return mergeDraft(checkpoints, sides, writerOf(attempt), pace);
}

/** Makes a run's draft, with the edits since, a savepoint of this attempt's run. `alongWith` commits with that. */
export async function saveDraftAs<Result>(
  attempt: Attempt,
  checkpoints: Checkpoints,
  draftOf: string,
  alongWith: (tx: Sql, checkpointId: string) => Promise<Result>,
): Promise<Result> {
  const { db, claim } = attempt;
  const draft = await requireCurrentDraft(db, claim.sessionId, draftOf);
  const staged = await mergeEdits(attempt, checkpoints, draft);
  return attempt.write(async (tx) => {
    await requireRecoveryPoint(tx, claim.sessionId, draft.latestId);
    const merged = staged && (await publishCheckpoint(tx, { checkpoints, staged, kind: "savepoint" }));
    return alongWith(tx, merged?.id ?? (await copyDraft(tx, claim, draftOf)));
  });
}
