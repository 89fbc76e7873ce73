import { TurnholdError } from "../core/errors.js";

/** The refusals that every provider makes, in the same words. */

export function computerBusy(id: string): TurnholdError {
  return new TurnholdError(
    "computer_busy",
    `The computer ${id} is in use: a computer is connected only once. Destroy it, or create another generation.`,
  );
}

export function computerGone(id: string): TurnholdError {
  return new TurnholdError("computer_lost", `The computer ${id} is not running. Create another.`);
}

/** Busy, so that the caller does not clean up what is somebody else's. */
export function otherConfiguration(id: string): TurnholdError {
  return new TurnholdError(
    "computer_busy",
    `The computer ${id} exists with other settings than this sandbox's. Destroy it, or create another generation.`,
  );
}
