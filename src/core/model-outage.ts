import type { Failure } from "./errors.js";
import { secondsSchema } from "./queue-settings.js";

export const outageSecondsSchema = secondsSchema.default(900);

export const BOTH_RETRY_OPTIONS =
  "modelOutageSeconds, modelRetries: one retries for a time and the other a number of times. Remove one of the two.";

/** How long a turn waits for a model that is failing, and whom it tells. */
export interface OutagePolicy {
  seconds: number;
  /** The origins that have answered this agent. */
  knownOrigins: Set<string>;
  /** The run has had an answer in an earlier attempt, so its address is right. */
  hasUsedTokens: boolean;
  /** Awaited before each wait. */
  onRetry(notice: { retry: number; delaySeconds: number; error: Failure }): Promise<void>;
}
