import type { Attempt } from "../../queue/attempt.js";
import { readRunOutline } from "../../queue/records.js";
import { gitRunsSinceTurn } from "../../sessions/git-runs.js";
import { quoted, turnNote } from "../turn-note.js";
import { listed } from "./errors.js";

/** Tells the model of the syncs since its last turn, since files that it remembers have changed. */
export async function syncNote({ db, claim, savepoint }: Attempt): Promise<string | undefined> {
  const { sessionId, checkpointId, workspace } = claim;
  // A savepoint has the note already.
  if (savepoint || !checkpointId || workspace?.origin.type !== "repository") return undefined;
  const steps = await gitRunsSinceTurn(db, sessionId, checkpointId);
  const refs = new Set<string>();
  let conflicts: string[] = [];
  for (const { runId, kind } of steps) {
    const sync = kind === "sync" ? (await readRunOutline(db, runId))?.sync : undefined;
    if (sync) refs.add(sync.ref);
    // Neither run completes while an earlier one's conflicts are left.
    conflicts = sync?.conflicts ?? [];
  }
  if (refs.size === 0) return undefined;
  const synced = `The workspace has been synced with ${[...refs].map(quoted).join(" and ")} of its repository by a git merge, so files may have changed since you read them.`;
  const resolve = `The merge has conflicts in ${listed(conflicts)}. Resolve them first, remove the markers, and stage those files with git add. Do not abort the merge.`;
  return turnNote(conflicts.length > 0 ? [synced, resolve] : [synced]);
}
