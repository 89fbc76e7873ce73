import type { Runner } from "../../../agents/runner.js";
import { rebuiltRunner } from "../../../compose/factory/session.js";
import type { Service } from "../../../compose/service.js";
import type { Session } from "../../../core/session.js";
import type { AdmittedCall } from "../../http/route.js";
import { askerOf } from "../runs/view.js";

/**
 * The stored or factory-built agent for a new run of a session. A factory may grant a token or a branch by claims, so it
 * gets this caller's, and not those of the session's last run.
 */
export async function builtFor(service: Service, call: AdmittedCall, session: Session): Promise<Runner | undefined> {
  const { sessionId, userId, componentType, componentId = "", parentSessionId } = session;
  const asker = askerOf(call);
  const info = parentSessionId ? undefined : await service.catalog.describe(componentType, componentId, asker);
  if (!info?.isFactory) return rebuiltRunner(service, sessionId);
  return service.catalog.open(componentType, componentId, { ...asker, sessionId, userId });
}
