import { Checkpoints } from "../checkpoint/checkpoints.js";
import { warn } from "../core/errors.js";
import type { Database } from "../db/database.js";

const KEEP_ALL = Number.MAX_SAFE_INTEGER;
const COLLECT_TIMEOUT_MS = 30_000;

/** For a command that has no agent. The agent may keep more than the default, and its next commit drops what it does not. */
export const storedCheckpoints = (db: Database): Checkpoints =>
  new Checkpoints(db, { opensFolders: true, keep: KEEP_ALL });

/** After a deletion, since no other process may be there to collect. */
export async function freePacks(checkpoints: Checkpoints, owner: "session" | "environment"): Promise<void> {
  await checkpoints
    .collect(AbortSignal.timeout(COLLECT_TIMEOUT_MS))
    .catch((error: unknown) => warn(`Could not yet free the ${owner}'s packs`, error));
}
