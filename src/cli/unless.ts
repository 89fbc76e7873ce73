import { type ErrorCode, hasCode } from "../core/errors.js";

/** For a `catch` that takes these refusals to mean that there is nothing. */
export const unless =
  (...codes: ErrorCode[]) =>
  (error: unknown): undefined => {
    if (!hasCode(error, ...codes)) throw error;
  };
