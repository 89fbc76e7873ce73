import type { Session } from "../../../core/session.js";
import { addUsage, NO_USAGE } from "../../../core/usage.js";
import { readInBatches } from "../../../db/batches.js";
import type { Sql } from "../../../db/sql.js";
import { readRunHead } from "../../../queue/records.js";
import { briefReader, runsOfConversation } from "../../../sessions/briefs.js";
import { sessionReader } from "../../../sessions/records.js";
import { runIdAt } from "../../../sessions/run-list.js";
import { wireChatHistory } from "../../../wire/messages.js";
import { wireSessionFields, wireSessionTotals } from "../../../wire/sessions.js";
import type { AdmittedCall } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { elementText, type JsonText, jsonFrom, listFieldText, openObjectText, reserveFor } from "../json-text.js";
import { askerOf } from "../runs/view.js";
import { noSuchSession, unlessDeleted } from "./lookup.js";

/** A member need not be served, so its first run has its name. */
async function memberName(sql: Sql, { sessionId, parentSessionId }: Session): Promise<string | undefined> {
  const runId = parentSessionId && (await runIdAt(sql, sessionId, 1));
  return runId && (await readRunHead(sql, runId))?.componentName;
}

async function* detailText({ service }: RouteContext, call: AdmittedCall, session: Session): JsonText {
  const { sql } = call;
  const { sessionId, componentType, componentId: id } = session;
  const name =
    id &&
    ((await memberName(sql, session)) ?? (await service.catalog.describe(componentType, id, askerOf(call)))?.name);
  const component = id === undefined ? undefined : { id, name: name ?? id };
  const reserve = reserveFor(call);
  let isFound = false;
  yield* readInBatches(
    [{ id: sessionId, weight: 0 }],
    sessionReader(sql, { withFactoryInput: true }),
    reserve,
    (stored) => {
      // It may have been deleted while this waited for room, and its id taken by another user.
      isFound = stored.userId === session.userId;
      return isFound ? openObjectText(wireSessionFields(stored, component)) : [];
    },
  );
  if (!isFound) throw noSuchSession(sessionId);
  let usage = NO_USAGE;
  const messages = readInBatches(runsOfConversation(sql, session), briefReader(sql), reserve, function* (run) {
    usage = addUsage(usage, run.usage);
    for (const message of wireChatHistory(run)) yield* elementText(message);
  });
  yield* listFieldText("chat_history", unlessDeleted(sql, session, messages));
  yield `,${JSON.stringify(wireSessionTotals(usage)).slice(1)}`;
}

/** A session with its conversation, which is read a few runs at a time. */
export function sessionDetail(
  context: RouteContext,
  call: AdmittedCall,
  session: Session,
  status = 200,
): Promise<Response> {
  // A change has been made by now, so its answer waits for room rather than be refused.
  if (call.request.method !== "GET") call.memory.refusable = false;
  return jsonFrom(call, detailText(context, call, session), { status });
}
