import type { Service } from "../../../components/service.js";
import type { Sql } from "../../../db/sql.js";
import { TurnholdError } from "../../../protocol/errors.js";
import { type WireSessionDetail, wireSessionDetail } from "../../../protocol/wire/sessions.js";
import { listRuns } from "../../../runs/records.js";
import { findSession, type Session } from "../../../runs/sessions.js";
import type { Action, Caller, ScopedAccess } from "../../access/caller.js";
import { quoted } from "../../http/responses.js";
import { type Asking, askerOf } from "../runs/view.js";

export const sessionAccess = (action: Action): ScopedAccess => ({
  resource: "sessions",
  actions: [action],
  id: "session_id",
});

export function noSuchSession(sessionId: string): TurnholdError {
  return new TurnholdError("session_not_found", `There is no session ${quoted(sessionId)} here. Check session_id.`);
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

export async function detailOf(service: Service, session: Session, call: Asking): Promise<WireSessionDetail> {
  const runs = await listRuns((await service.queue()).db, { sessionId: session.sessionId });
  const { componentType, componentId: id } = session;
  if (id === undefined) return wireSessionDetail(session, runs, undefined);
  const name = runs[0]?.componentName ?? (await service.catalog.describe(componentType, id, askerOf(call)))?.name;
  return wireSessionDetail(session, runs, { id, name: name ?? id });
}
