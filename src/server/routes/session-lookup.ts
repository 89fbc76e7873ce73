import type { Service } from "../../components/service.js";
import type { Sql } from "../../db/sql.js";
import { TurnholdError } from "../../protocol/errors.js";
import { idSchema } from "../../protocol/ids.js";
import { type WireSessionDetail, wireSessionDetail } from "../../protocol/wire/sessions.js";
import { listRuns } from "../../runs/records.js";
import { findSession, listSessions, type Session, type SessionQuery } from "../../runs/sessions.js";
import type { Action, Caller, ScopedAccess } from "../access/caller.js";
import { quoted } from "../http/responses.js";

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

/** Lists all sessions, or only those with these ids. The ids come from one token's scopes, so they are few. */
export async function listAmong(
  sql: Sql,
  ids: string[] | undefined,
  query: SessionQuery,
): ReturnType<typeof listSessions> {
  if (!ids) return listSessions(sql, query);
  const { name = "", sortBy = "createdAt", order, limit, offset = 0 } = query;
  const valid = [...new Set(ids)].filter((id) => idSchema.safeParse(id).success).sort();
  const found = (await Promise.all(valid.map((id) => findSession(sql, id)))).filter((session) => session !== undefined);
  const plainName = (session: Session): string => session.name?.toLowerCase() ?? "";
  const ascending = (a: Session, b: Session): number =>
    sortBy === "name" ? plainName(a).localeCompare(plainName(b)) : a[sortBy].getTime() - b[sortBy].getTime();
  const matching = found
    .filter((it) =>
      (["componentType", "componentId", "userId"] as const).every((key) => (query[key] ?? it[key]) === it[key]),
    )
    .filter((it) => plainName(it).includes(name.toLowerCase()))
    .sort((a, b) => (order === "asc" ? ascending(a, b) : ascending(b, a)));
  return { sessions: matching.slice(offset, offset + limit), total: matching.length };
}

export async function detailOf(service: Service, session: Session): Promise<WireSessionDetail> {
  const runs = await listRuns((await service.queue()).db, { sessionId: session.sessionId });
  const agent = session.componentType === "agent" ? service.agents.get(session.componentId ?? "") : undefined;
  return wireSessionDetail(session, runs, agent);
}
