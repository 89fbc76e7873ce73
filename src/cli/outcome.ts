import type { RunStatus } from "../core/run.js";
import type { WireRun } from "../wire/run.js";
import { EXIT_CANCELLED } from "./interrupt.js";

/** A run's status, with unfinished work told apart from a success. */
export type RunOutcome = RunStatus | "INTERRUPTED" | "PLAN_DENIED";

export const STOPPED = { interrupted: "INTERRUPTED", plan_denied: "PLAN_DENIED" } as const;

export const outcomeOf = ({ status, stop_reason }: Pick<WireRun, "status" | "stop_reason">): RunOutcome =>
  stop_reason ? STOPPED[stop_reason] : status;

export const EXIT_CODES: Record<RunOutcome, number> = {
  COMPLETED: 0,
  ERROR: 1,
  PENDING: 1,
  RUNNING: 1,
  PAUSED: 3,
  // Not that of a cancel, after which a script may rely on the session being as it was.
  INTERRUPTED: 4,
  PLAN_DENIED: 5,
  CANCELLED: EXIT_CANCELLED,
};

/** A sync met conflicts, whether it then changed nothing or left them in the files. */
export const EXIT_CONFLICTS = 6;
