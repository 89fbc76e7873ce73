import { TurnholdError } from "../../core/errors.js";
import type { SyncResult } from "../../core/git.js";
import { quoted } from "../turn-note.js";

const MAX_NAMED = 20;

/** Thrown before anything in the workspace has changed, so the computer can serve the session's next run. */
export class GitRefusal extends TurnholdError {
  /** What the failed run shows as its `sync`. */
  sync: SyncResult | undefined;
}

/** Paths for a message. */
export function listed(paths: readonly string[]): string {
  const more = paths.length > MAX_NAMED ? ` and ${paths.length - MAX_NAMED} more` : "";
  return paths.slice(0, MAX_NAMED).map(quoted).join(", ") + more;
}

export function noRepository(sessionId: string): TurnholdError {
  return new TurnholdError(
    "invalid_request",
    `Session "${sessionId}" did not start from a repository's URL, so it has none to push to or sync with. Start one with workspace: { repository }, or apply this one's diff yourself.`,
  );
}
