import { messageOf, TurnholdError } from "../core/errors.js";

/** Why a computer has gone, for someone who had a terminal or a preview there. Each says what became of their changes. */

const gone = (why: string): TurnholdError => new TurnholdError("computer_lost", why);
const SAVED = "All changes to the files were saved.";

export const ENDINGS = {
  idle: () => gone(`The computer was removed, since nobody was using it. ${SAVED}`),
  moved: () => gone(`The session has moved to another computer, or was rewound. ${SAVED}`),
  stopping: () => gone(`The server that had the computer is stopping. ${SAVED}`),
  outdated: () =>
    gone("The session was deleted, or has gone on without this computer. Changes that were not yet saved are lost."),
  withdrawn: () =>
    gone(
      "The paused run has ended, so the session is back where it began. Changes made since then are in that run's draft.",
    ),
  lost: () =>
    gone("The computer was lost. Changes made since the last save, which may be half a minute ago, are lost too."),
  planned: () => gone("The agent has finished its plan. Changes made while it was planning were not kept."),
  unsaved: (error: unknown) =>
    gone(`The computer was removed with changes that could not be saved. ${messageOf(error)}`),
  rolledBack: (runId: string, isSaved: boolean) =>
    gone(
      isSaved
        ? `Run ${runId} did not complete, and its computer was removed. What you changed while it ran was saved with its work. If the run has ended, you find that in its draft.`
        : `Run ${runId} did not complete, and was rolled back with its computer. What you changed while it ran may have been undone with it.`,
    ),
} satisfies Record<string, (...facts: never[]) => TurnholdError>;
