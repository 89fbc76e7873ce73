import type { Attempt } from "./attempt.js";
import type { Dependency } from "./dependency.js";
import type { ComponentKey } from "./records.js";
import type { AttemptPolicy } from "./retry.js";

/** What carries out a component's runs, and all that the queue knows of it. */
export interface Executor {
  component: ComponentKey;
  /** A turn reaches nothing outside its computer until it calls `markTouchedOutside`. */
  contained: boolean;
  policy: AttemptPolicy;
  /** What its runs need, its members' included. A rewind needs no engine. */
  needs?: readonly Dependency[];
  /** Runs the turn and commits it, or throws. By then nothing of a failed turn may be running. */
  execute(attempt: Attempt): Promise<void>;
}

/** Stands for components that are known only once a run of theirs has been claimed. */
export interface Resolver {
  /** It takes the runs that were submitted with this `servedBy`. */
  servedBy: string;
  /** Builds the component from the run's `request.scope`. What it throws fails the run. */
  resolve(attempt: Attempt): Promise<Executor>;
}
