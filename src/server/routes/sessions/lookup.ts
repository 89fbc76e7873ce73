import { TurnholdError } from "../../../core/errors.js";
import { asUuid } from "../../../core/ids.js";
import type { Sql } from "../../../db/sql.js";
import { type RunHead, readRunHead } from "../../../queue/run-heads.js";
import { findSession, type Session } from "../../../sessions/records.js";
import type { Action, Caller, ScopedAccess } from "../../access/caller.js";
import { quoted } from "../../http/responses.js";
import { noSuchRun } from "../runs/frames.js";

export const sessionAccess = (action: Action): ScopedAccess => ({
  resource: "sessions",
  actions: [action],
  id: "session_id",
});

export function noSuchSession(sessionId: string): TurnholdError {
  return new TurnholdError("session_not_found", `There is no session ${quoted(sessionId)} here. Check session_id.`);
}

/** Passes on what is read of a session piece by piece, and fails if its deletion may have cut that short. */
export async function* unlessDeleted<Piece>(
  sql: Sql,
  session: Session,
  pieces: AsyncIterable<Piece>,
): AsyncGenerator<Piece> {
  yield* pieces;
  const now = await findSession(sql, session.sessionId);
  if (now?.createdAt.getTime() !== session.createdAt.getTime()) throw noSuchSession(session.sessionId);
}

/** The one user whose sessions a request is about, if there is one. */
export const userFilter = (caller: Caller, query: { user_id?: string }): string | undefined =>
  caller.confinedTo ?? query.user_id;

/** Another user's session is as good as none. */
export async function visibleSession(
  sql: Sql,
  sessionId: string,
  { caller, query }: { caller: Caller; query: { user_id?: string; type?: string } },
): Promise<Session> {
  const session = await findSession(sql, sessionId);
  const isTheirs = (userFilter(caller, query) ?? session?.userId) === session?.userId;
  if (session && isTheirs && (query.type ?? session.componentType) === session.componentType) return session;
  throw noSuchSession(sessionId);
}

/** Another session's run is as good as none. */
export async function runOfSession(sql: Sql, sessionId: string, runId: string): Promise<RunHead> {
  const id = asUuid(runId);
  const run = id === undefined ? undefined : await readRunHead(sql, id);
  if (run?.sessionId !== sessionId) throw noSuchRun(runId);
  return run;
}
