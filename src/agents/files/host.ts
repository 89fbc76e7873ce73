import type { Checkpoints } from "../../checkpoint/checkpoints.js";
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
