import { TurnholdError } from "../../../core/errors.js";
import { asUuid, idSchema } from "../../../core/ids.js";
import type { Session } from "../../../core/session.js";
import type { Sql } from "../../../db/sql.js";
import { type RunHead, readRunHead } from "../../../queue/records.js";
import { findSession } from "../../../sessions/records.js";
import { type Action, type Caller, grantedIds, type ScopedAccess } from "../../access/caller.js";
import { quoted } from "../../http/responses.js";
import type { AdmittedCall } from "../../http/route.js";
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

/** The ids of the sessions that the caller may read, or undefined for all. */
export const readableSessionIds = (caller: Caller): string[] | undefined =>
  grantedIds(caller, "sessions", "read")?.filter((id) => idSchema.safeParse(id).success);

/** Default: the one that the path names. Another user's session is as good as none, and so is an environment's. */
export async function visibleSession(
  { sql, caller, param, query = {} }: AdmittedCall & { query?: Record<string, unknown> & { user_id?: string } },
  sessionId = param("session_id"),
): Promise<Session> {
  const session = await findSession(sql, sessionId);
  const isTheirs = (userFilter(caller, query) ?? session?.userId) === session?.userId;
  const isBuild = session?.parentSessionId === sessionId;
  if (session && isTheirs && !isBuild && (query.type ?? session.componentType) === session.componentType)
    return session;
  throw noSuchSession(sessionId);
}

/** The run that the path names. Another session's is as good as none. */
export async function runOfSession({ sql, param }: AdmittedCall, { sessionId }: Session): Promise<RunHead> {
  const runId = param("run_id");
  const id = asUuid(runId);
  const run = id === undefined ? undefined : await readRunHead(sql, id);
  if (run?.sessionId !== sessionId) throw noSuchRun(runId);
  return run;
}
