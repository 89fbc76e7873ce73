import type { ComponentType, RunStatus } from "./run.js";
import type { WorkspaceSource } from "./workspace.js";

/** What a client keeps on a session. turnhold only stores it. */
export interface SessionDetails {
  state?: Record<string, unknown> | undefined;
  metadata?: Record<string, unknown> | undefined;
  summary?: Record<string, unknown> | undefined;
}

export interface NewSession {
  sessionId: string;
  name?: string | undefined;
  componentType: ComponentType;
  /** Absent only before the first run of a session that was created empty. */
  componentId?: string | undefined;
  userId?: string | undefined;
}

export interface Session extends NewSession {
  runs: number;
  /** That of its oldest open run, or else of its last. */
  status?: RunStatus;
  parentSessionId?: string;
  checkpointId?: string;
  workspace?: WorkspaceSource;
  createdAt: Date;
  updatedAt: Date;
}
