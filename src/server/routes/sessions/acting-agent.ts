import type { Runner } from "../../../agents/runner.js";
import type { Service } from "../../../compose/service.js";
import { TurnholdError } from "../../../core/errors.js";
import type { Session } from "../../../core/session.js";
import { findSession } from "../../../sessions/records.js";
import { type Caller, requireScope } from "../../access/caller.js";
import { quoted } from "../../http/responses.js";
import type { AdmittedCall } from "../../http/route.js";
import { askerOf } from "../runs/view.js";
import { builtFor } from "./agent.js";
import { noSuchSession, visibleSession } from "./lookup.js";

/** Also of an admin: a program in the session would have its user's secrets, and commit in their name. */
export function requireOwnUser(caller: Caller, userId: string | undefined): void {
  if ((caller.userId ?? userId) === userId) return;
  const message = "The session is another user's, and only they can start or stop programs in it.";
  throw new TurnholdError("permission_denied", message);
}

/**
 * The agent and the user for a run that starts a program in the session that the path names, and may be its first.
 * Whoever chooses the agent, or what it is built from, has to be allowed to run it.
 */
export async function actingAgent(
  service: Service,
  call: AdmittedCall & { query: { user_id?: string } },
  sent: { agent_id?: string | undefined; factory_input?: Record<string, unknown> | undefined },
): Promise<{ runner: Runner; userId: string | undefined; requireSession: boolean }> {
  const { caller, query, sql } = call;
  const sessionId = call.param("session_id");
  const mayCreate = sent.agent_id !== undefined && (caller.sessionId ?? sessionId) === sessionId;
  const session = mayCreate && !(await findSession(sql, sessionId)) ? undefined : await visibleSession(call);
  const userId = session ? session.userId : (caller.userId ?? query.user_id);
  requireOwnUser(caller, userId);
  const agentId = agentIdOf(session, sent.agent_id);
  const ids = { userId, requireSession: session !== undefined };
  if (session?.runs && !sent.factory_input) {
    const runner = service.agents.get(agentId) ?? (await builtFor(service, call, session));
    if (runner) return { runner, ...ids };
    throw new TurnholdError("invalid_request", `The session's agent ${quoted(agentId)} is not served here.`);
  }
  requireScope(caller, "agents", "run", agentId);
  const opening = { ...askerOf(call), sessionId, userId, factoryInput: sent.factory_input };
  return { runner: await service.catalog.open("agent", agentId, opening), ...ids };
}

function agentIdOf(session: Session | undefined, sent: string | undefined): string {
  const refusal = (why: string): TurnholdError => new TurnholdError("invalid_request", why);
  if (session && session.componentType !== "agent")
    throw refusal(`The session of a ${session.componentType} has no computer. Name the session of one of its agents.`);
  const agentId = session?.componentId ?? sent;
  if (agentId === undefined) throw refusal("The session has no agent yet. Name one in agent_id.");
  if (session && (sent ?? agentId) !== agentId) throw noSuchSession(session.sessionId);
  return agentId;
}
