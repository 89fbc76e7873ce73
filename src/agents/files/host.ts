import { Checkpoints } from "../../checkpoint/checkpoints.js";
import { TurnholdError } from "../../core/errors.js";
import type { Session } from "../../core/session.js";
import type { Database } from "../../db/database.js";
import type { Sql } from "../../db/sql.js";
import type { ComponentKey } from "../../queue/records.js";
import { findSession } from "../../sessions/records.js";
import { saveEdits } from "../attach.js";
import type { Runner } from "../runner.js";

/** What a session's handle works with. */
export interface SessionHost {
  /** If given, another agent's session is as good as none. */
  component?: ComponentKey;
  open(): Promise<{ db: Database; checkpoints: Checkpoints }>;
  /** For what has to be a run of the session. Throws if this process cannot queue one. */
  runner(): Runner;
  /** Commits what the session's awake computer holds, if it has one. */
  saveEdits?(sessionId: string): Promise<void>;
}

/** For the sessions of an agent that has a sandbox. */
export function sessionHostOf(runner: Runner, open = (): Promise<Database> => runner.db.open()): SessionHost {
  return {
    component: runner.component,
    open: () => open().then((db) => ({ db, checkpoints: new Checkpoints(db, runner.options.sandbox?.checkpoints) })),
    runner: () => runner,
    saveEdits: (sessionId) => saveEdits(runner.db, sessionId),
  };
}

/** The session of another component than the one given, or of another user, is as good as none. */
export async function requireOwnSession(
  sql: Sql,
  sessionId: string,
  component: ComponentKey | undefined,
  userId: string | undefined,
): Promise<Session> {
  const session = await findSession(sql, sessionId);
  const { type = "agent", id } = component ?? {};
  const isOwn = !component || (session?.componentType === type && (session.componentId ?? id) === id);
  if (session && isOwn && (userId ?? session.userId) === session.userId) return session;
  const message = `There is no session "${sessionId}". Check the id, the ${type} and the user.`;
  throw new TurnholdError("session_not_found", message);
}
