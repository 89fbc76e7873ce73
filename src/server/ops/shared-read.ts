import { abortable } from "../../core/abort.js";

const READ_TIMEOUT_MS = 3000;

/**
 * Asks the database one question at a time, and gives undefined if it fails or is slow. Callers share the question
 * that is under way: /ready needs no key, and must not be a way to take every connection.
 */
export function sharedRead<Value>(read: () => Promise<Value>): () => Promise<Value | undefined> {
  let underWay: Promise<Value | undefined> | undefined;
  return () => {
    underWay ??= abortable(read(), AbortSignal.timeout(READ_TIMEOUT_MS))
      .catch(() => undefined)
      .finally(() => {
        underWay = undefined;
      });
    return underWay;
  };
}
