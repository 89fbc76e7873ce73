import type { Attempt } from "./attempt.js";
import type { AttemptPolicy } from "./retry.js";

/** What the queue knows of a component. */
export interface Executor {
  policy: AttemptPolicy;
  /** Runs the turn and calls `attempt.complete`, or throws. By then nothing of a failed turn may still be running. */
  execute(attempt: Attempt): Promise<void>;
}
