import type { Attempt } from "./attempt.js";

/** How the attempts of a component's runs are treated. */
export interface AttemptPolicy {
  /** Whether a failed write of events or of a conversation id fails the run. The run's final row always has to be written. */
  strictPersistence: boolean;
  maxToolOutputBytes: number;
  /** Further attempts after a failure that another try could mend. */
  retries: number;
  /** The wait before the nth of them, counted from 1. */
  retryDelaySeconds(retry: number): number;
}

/** What the queue knows of a component. */
export interface Executor {
  policy: AttemptPolicy;
  /** Runs the turn and calls `attempt.complete`, or throws. By then nothing of a failed turn may still be running. */
  execute(attempt: Attempt): Promise<void>;
}
