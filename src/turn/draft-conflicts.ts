import type { CheckpointKind, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { hasCode } from "../core/errors.js";
import type { Attempt } from "../queue/attempt.js";
import { type DraftConflicts, draftsBesideEdits, type StoredDraft } from "../sessions/drafts.js";
import type { ObjectHolder } from "../workspace/browse/object-reader.js";
import { type TimeSlicer, within } from "../workspace/browse/pace.js";
import { findHolder } from "../workspace/browse/snapshots.js";
import { findConflicts } from "../workspace/merge/draft.js";

/** For each draft. The session's next turn may be waiting for this edit. */
const COMPARE_MS = 2000;

/**
 * What an edit or a command records of the session's drafts as it commits. Any other kind leaves them all behind.
 * A draft that cannot be compared now passes, and does not cost the edit its commit: a keep or a retry compares again.
 */
export async function compareDrafts(
  { db, signal, claim: { sessionId } }: Attempt,
  checkpoints: Checkpoints,
  { checkpoint, lastPack }: StagedCheckpoint,
  kind: CheckpointKind,
): Promise<DraftConflicts[] | undefined> {
  if (kind !== "edit" && kind !== "exec") return undefined;
  const compare = async ({ draftId, parentId }: StoredDraft, pace: TimeSlicer): Promise<string[]> => {
    // The edit's cache lasts as long as its computer, so the next edit finds these trees in memory.
    const holder = async (id: string): Promise<ObjectHolder> => ({
      ...(await findHolder(checkpoints, sessionId, id)),
      recent: checkpoint.recent,
    });
    const parent = parentId ? await holder(parentId) : undefined;
    return findConflicts(
      checkpoints,
      { parent, draft: await holder(draftId), edited: { ...checkpoint, lastPack } },
      pace,
    );
  };
  const compared: DraftConflicts[] = [];
  for (const draft of await draftsBesideEdits(db, sessionId)) {
    const paths = await within(COMPARE_MS, signal, (pace) => compare(draft, pace)).catch((error: unknown) => {
      if (!hasCode(error, "checkpoint_not_found", "checkpoint_corrupt", "checkpoint_store_failed")) throw error;
    });
    compared.push({ draftId: draft.draftId, paths: paths ?? [] });
  }
  return compared;
}
