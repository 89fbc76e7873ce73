import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, hasCode } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import { DEFAULT_MAX_TOOL_OUTPUT_BYTES } from "../core/tool-output.js";
import type { Claim } from "./claim.js";
import type { OutageStage } from "./dependency.js";

/** How the attempts of a component's runs are treated. */
export interface AttemptPolicy {
  /** Whether a failed write of events or of a conversation id fails the run. The run's final row always has to be written. */
  strictPersistence: boolean;
  maxToolOutputBytes: number;
  /** Further attempts after a failure that another try could mend. Without it, the queue's `maxAttempts` decides. */
  retries?: { count: number; delaySeconds(retry: number): number } | undefined;
}

/** Until the run's component is known. */
export const DEFAULT_POLICY: AttemptPolicy = {
  strictPersistence: true,
  maxToolOutputBytes: DEFAULT_MAX_TOOL_OUTPUT_BYTES,
};

const MAX_LOST_ATTEMPTS = 3;

const LOST_TO_INFRASTRUCTURE: ErrorCode[] = ["lease_lost", "computer_lost", "database_unavailable"];

const WORTH_ANOTHER_TRY: ErrorCode[] = [
  "harness_failed",
  "model_rate_limited",
  "model_unavailable",
  "model_unreachable",
  "output_invalid",
  "step_failed",
  "turn_timeout",
];

/** Jittered, so that the runs that failed together do not all come back together. */
function backoff(baseSeconds: number, retry: number): number {
  return baseSeconds * Math.min(2 ** (retry - 1), 10) * (0.75 + Math.random() / 4);
}

/** Whether a failed attempt is followed by another. A lost one that cannot have had any effect is, unasked. */
export function nextAttempt(
  { code, touchedOutside, stage }: { code: ErrorCode; touchedOutside: boolean; stage?: OutageStage | undefined },
  { lostAttempts, failedAttempts }: Claim,
  { retries }: AttemptPolicy,
  { maxAttempts, retryDelaySeconds }: QueueSettings,
): { reason: "lost" | "failed" | "postponed"; delaySeconds: number } | undefined {
  if (stage === "unstarted" || stage === "waiting") return { reason: "postponed", delaySeconds: 0 };
  const wasLost = stage === "lost" || LOST_TO_INFRASTRUCTURE.includes(code);
  if (wasLost && !touchedOutside && lostAttempts < MAX_LOST_ATTEMPTS) {
    return { reason: "lost", delaySeconds: 0 };
  }
  const retry = failedAttempts + 1;
  if (!(wasLost || WORTH_ANOTHER_TRY.includes(code)) || retry > (retries?.count ?? maxAttempts - 1)) return undefined;
  return { reason: "failed", delaySeconds: retries?.delaySeconds(retry) ?? backoff(retryDelaySeconds, retry) };
}

const RECONNECT_DELAY_MS = 100;

/** Repeats work that is safe to repeat while the database is away, for as long as `mayRetry` says. */
export async function despiteOutage<Result>(work: () => Promise<Result>, mayRetry: () => boolean): Promise<Result> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "database_unavailable") || !mayRetry()) throw error;
      await sleep(RECONNECT_DELAY_MS);
    }
  }
}

/** True for this many seconds from now. */
export function forSeconds(seconds: number): () => boolean {
  const deadline = performance.now() + seconds * 1000;
  return () => performance.now() < deadline;
}
