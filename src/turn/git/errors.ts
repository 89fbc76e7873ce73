import { TurnholdError } from "../../core/errors.js";

export function noRepository(sessionId: string): TurnholdError {
  return new TurnholdError(
    "invalid_request",
    `Session "${sessionId}" did not start from a repository's URL, so it has none to push to or sync with. Start one with workspace: { repository }, or apply this one's diff yourself.`,
  );
}
