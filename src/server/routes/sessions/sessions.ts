import { readInBatches } from "../../../db/batches.js";
import { findSessions } from "../../../sessions/list.js";
import { sessionReader } from "../../../sessions/records.js";
import { pageSchema, rangeOf, wirePageMeta } from "../../../wire/fields.js";
import { runSummarySchema } from "../../../wire/run.js";
import {
  sessionDetailSchema,
  sessionListQuerySchema,
  sessionQuerySchema,
  sessionRowSchema,
  sessionRunsQuerySchema,
  wireSession,
} from "../../../wire/sessions.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { elementText, jsonFrom, pageText, reserveFor } from "../json-text.js";
import { RUN_LIST, runList } from "../runs/list.js";
import { shownSummary } from "../runs/view.js";
import { sessionDetail } from "./detail.js";
import { readableSessionIds, runOfSession, sessionAccess, userFilter, visibleSession } from "./lookup.js";

const SORT_KEYS = { created_at: "createdAt", updated_at: "updatedAt", session_name: "name" } as const;

/** The routes that read sessions. */
export function sessionRoutes(context: RouteContext): Route[] {
  const shared = { method: "get", tag: "Sessions", access: sessionAccess("read") } as const;
  return [
    route(
      {
        ...shared,
        path: "/sessions",
        operationId: "get_sessions",
        summary: "List sessions",
        access: { resource: "sessions", actions: ["read"], each: true },
        query: sessionListQuerySchema,
        answers: { 200: jsonAnswer("A page of those that the caller may read", pageSchema(sessionRowSchema)) },
      },
      async (call) => {
        const { caller, query } = call;
        const started = performance.now();
        const { db } = await context.service.queue();
        const userId = userFilter(caller, query);
        const { found, total } = await findSessions(db, {
          sessionIds: readableSessionIds(caller),
          componentType: query.type,
          componentId: query.component_id,
          userId,
          parentSessionId: query.parent_session_id,
          status: query.status,
          name: query.session_name,
          sortBy: SORT_KEYS[query.sort_by],
          order: query.sort_order,
          ...rangeOf(query),
        });
        const sessions = readInBatches(found, sessionReader(db), reserveFor(call), (session) =>
          // One may have been deleted since it was found, and its id taken by another user.
          (userId ?? session.userId) === session.userId ? elementText(wireSession(session)) : [],
        );
        return jsonFrom(call, pageText(sessions, wirePageMeta(total, query, started)));
      },
    ),
    route(
      {
        ...shared,
        path: "/sessions/{session_id}",
        operationId: "get_session",
        summary: "Get a session",
        query: sessionQuerySchema,
        answers: { 200: jsonAnswer("The session, with its conversation", sessionDetailSchema) },
      },
      async (call) => sessionDetail(context, call, await visibleSession(call)),
    ),
    route(
      {
        ...shared,
        path: "/sessions/{session_id}/runs",
        operationId: "get_session_runs",
        ...RUN_LIST,
        query: sessionRunsQuerySchema,
      },
      async (call) => runList(context, call, await visibleSession(call)),
    ),
    route(
      {
        ...shared,
        path: "/sessions/{session_id}/runs/{run_id}",
        operationId: "get_session_run",
        summary: "Get one of a session's runs",
        query: sessionQuerySchema,
        answers: { 200: jsonAnswer("The run", runSummarySchema) },
      },
      async (call) => {
        const run = await runOfSession(call, await visibleSession(call));
        return shownSummary(context, call, run.runId);
      },
    ),
  ];
}
