import { Checkpoints } from "../../checkpoint/checkpoints.js";
import type { Database } from "../../db/database.js";
import type { Runner } from "../runner.js";

/** What a session's handle works with. */
export interface SessionHost {
  /** If given, another agent's session is as good as none. */
  agentId?: string;
  open(): Promise<{ db: Database; checkpoints: Checkpoints }>;
  /** For what has to be a run of the session. Throws if this process cannot queue one. */
  runner(): Runner;
}

/** For the sessions of an agent that has a sandbox. */
export function sessionHostOf(runner: Runner, open = (): Promise<Database> => runner.db.open()): SessionHost {
  return {
    agentId: runner.component.id,
    open: () => open().then((db) => ({ db, checkpoints: new Checkpoints(db, runner.options.sandbox?.checkpoints) })),
    runner: () => runner,
  };
}
