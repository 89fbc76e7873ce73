import type { Attempt } from "../queue/attempt.js";
import type { Dependency } from "../queue/dependency.js";
import type { Expectation } from "../turn/expectation.js";
import type { Intake } from "./inputs/workspace-option.js";

/** Where and how a component's runs are carried out. */
export interface Workplace {
  framework: string;
  model?: string | undefined;
  modelProvider?: string | undefined;
  sandboxed: boolean;
  /** False lets `queuePerSession: false` run a session's runs side by side. Default true. */
  serial?: boolean;
  /** It calls `markTouchedOutside` before anything that cannot be undone. Default: if it is sandboxed. */
  contained?: boolean;
  /** The components that it may run as children. */
  members?: readonly object[];
  /** The engine and the store that its own runs use. */
  needs?: readonly Dependency[];
  /** More of what discovery shows of it, as the wire has it. */
  details?: Record<string, unknown>;
  /** Present if its sessions have a workspace. */
  intake?: Intake;
  execute(attempt: Attempt, expectation: Expectation): Promise<void>;
  /** Rejects with what would make every turn fail. */
  check?(): Promise<void>;
  /** Begins the upkeep that a server does whether or not it has had a turn. */
  watch?(): Promise<void>;
  /** Removes what deleted sessions have left. */
  tidy?(): Promise<void>;
}
