import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, type Failure, hasCode } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { RetryPolicy } from "../core/retry-policy.js";
import { delayBefore } from "../core/retry-policy.js";
import { DEFAULT_MAX_TOOL_OUTPUT_BYTES } from "../core/tool-output.js";
import type { Claim } from "./claim.js";
import type { OutageStage } from "./dependency.js";

export const NO_RETRIES: RetryPolicy = { count: 0, delaySeconds: 0, maxDelaySeconds: 0 };

/** How the attempts of a component's runs are treated. */
export interface AttemptPolicy {
  /** Whether a failed write of events or of a conversation id fails the run. The run's final row always has to be written. */
  strictPersistence: boolean;
  maxToolOutputBytes: number;
  /** Further attempts after a failure that another try could mend. Without it, the queue's `maxAttempts` decides. */
  retries?: RetryPolicy | undefined;
}

/** Until the run's component is known. */
export const DEFAULT_POLICY: AttemptPolicy = {
  strictPersistence: true,
  maxToolOutputBytes: DEFAULT_MAX_TOOL_OUTPUT_BYTES,
};

const MAX_LOST_ATTEMPTS = 3;

export const LOST_TO_INFRASTRUCTURE: ErrorCode[] = ["lease_lost", "computer_lost", "database_unavailable"];

const WORTH_ANOTHER_TRY: ErrorCode[] = [
  "harness_failed",
  "model_rate_limited",
  "model_unavailable",
  "model_unreachable",
  "output_invalid",
  "step_failed",
  "turn_timeout",
];

function queueRetries({ maxAttempts, retryDelaySeconds: delaySeconds }: QueueSettings): RetryPolicy {
  return { count: maxAttempts - 1, delaySeconds, maxDelaySeconds: 10 * delaySeconds, jitter: 0.25 };
}

export interface NextAttempt {
  reason: "lost" | "failed" | "postponed" | "handover";
  delaySeconds: number;
}

/** Whether a failed attempt is followed by another. A lost one that cannot have had any effect is, unasked. */
export function nextAttempt(
  { code, touchedOutside, stage }: { code: ErrorCode; touchedOutside: boolean; stage?: OutageStage | undefined },
  { lostAttempts, failedAttempts }: Pick<Claim, "lostAttempts" | "failedAttempts">,
  policy: AttemptPolicy,
  settings: QueueSettings,
): NextAttempt | undefined {
  if (stage === "unstarted" || stage === "waiting") return { reason: "postponed", delaySeconds: 0 };
  if (stage === "leaving" && !touchedOutside) return { reason: "handover", delaySeconds: 0 };
  const wasLost = stage === "lost" || LOST_TO_INFRASTRUCTURE.includes(code);
  if (wasLost && !touchedOutside && lostAttempts < MAX_LOST_ATTEMPTS) {
    return { reason: "lost", delaySeconds: 0 };
  }
  const retry = failedAttempts + 1;
  const retries = policy.retries ?? queueRetries(settings);
  if (!(wasLost || WORTH_ANOTHER_TRY.includes(code)) || retry > retries.count) return undefined;
  return { reason: "failed", delaySeconds: delayBefore(retry, retries) };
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

const LOST = "The process that ran this turn was stopped, died or lost the database.";

/** How a failure's message ends when the remedy is to repeat the turn. It may have been written in a guest. */
const ADVICE_TO_REPEAT = / (Run|Submit|Try)( it| the turn)? again( later)?\.$/;

/** A failure that another attempt follows. Whoever took its advice would have the turn run twice. */
export function setbackOf({ code, message }: Failure): Failure {
  return { code, message: code === "lease_lost" ? LOST : message.replace(ADVICE_TO_REPEAT, "") };
}
