import { TurnholdError } from "./errors.js";

type DraftName = { runId: string; sessionId: string };

export function draftNotFound({ runId, sessionId }: DraftName): TurnholdError {
  return new TurnholdError(
    "draft_not_found",
    `Session "${sessionId}" has no draft of run ${JSON.stringify(runId.slice(0, 100))}. A turn that fails or is ` +
      "cancelled after it has done something leaves one, for 7 days or until the session has 5 newer ones.",
  );
}

export function sessionMovedOn({ runId, sessionId }: DraftName, conflicts: readonly string[] = []): TurnholdError {
  const paths = conflicts.map((path) => JSON.stringify(path)).join(", ");
  const cause = paths
    ? `Session "${sessionId}" has had edits since run ${runId} left its draft, and both changed ${paths}. Undo those edits, fork`
    : `Session "${sessionId}" has moved on since run ${runId} left its draft, and going on from the draft would undo that. Fork`;
  return new TurnholdError(
    "session_moved_on",
    `${cause} the session at that run, or discard the draft and retry from the start.`,
  );
}
