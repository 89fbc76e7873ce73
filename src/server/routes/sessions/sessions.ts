import { z } from "zod";
import { idSchema } from "../../../protocol/ids.js";
import { pageSchema, rangeOf, wirePage } from "../../../protocol/wire/fields.js";
import { runSummarySchema } from "../../../protocol/wire/run.js";
import {
  sessionDetailSchema,
  sessionListQuerySchema,
  sessionQuerySchema,
  sessionRowSchema,
  sessionRunsQuerySchema,
  wireSession,
} from "../../../protocol/wire/sessions.js";
import { listRuns, readRun } from "../../../runs/records.js";
import { listSessions } from "../../../runs/sessions.js";
import { grantedIds } from "../../access/caller.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { noSuchRun } from "../runs/frames.js";
import { shownSummaries } from "../runs/view.js";
import { detailOf, sessionAccess, userFilter, visibleSession } from "./lookup.js";

const SORT_KEYS = { created_at: "createdAt", updated_at: "updatedAt", session_name: "name" } as const;

/** The routes that read sessions. */
export function sessionRoutes(context: RouteContext): Route[] {
  const { service } = context;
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
      async ({ caller, query }) => {
        const started = performance.now();
        const { sessions, total } = await listSessions((await service.queue()).db, {
          sessionIds: grantedIds(caller, "sessions", "read")?.filter((id) => idSchema.safeParse(id).success),
          componentType: query.type,
          componentId: query.component_id,
          userId: userFilter(caller, query),
          parentSessionId: query.parent_session_id,
          status: query.status,
          name: query.session_name,
          sortBy: SORT_KEYS[query.sort_by],
          order: query.sort_order,
          ...rangeOf(query),
        });
        return json(wirePage(sessions.map(wireSession), total, query, performance.now() - started));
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
      async (call) => {
        const { db } = await service.queue();
        return json(await detailOf(service, await visibleSession(db, call.param("session_id"), call), call));
      },
    ),
    route(
      {
        ...shared,
        path: "/sessions/{session_id}/runs",
        operationId: "get_session_runs",
        summary: "List a session's runs",
        query: sessionRunsQuerySchema,
        answers: { 200: jsonAnswer("The runs, oldest first", z.array(runSummarySchema)) },
      },
      async (call) => {
        const { created_after: after, created_before: before, limit } = call.query;
        const { db } = await service.queue();
        const { sessionId } = await visibleSession(db, call.param("session_id"), call);
        // Both bounds take in the whole of their second.
        const createdAfter = after === undefined ? undefined : new Date(after * 1000);
        const createdBefore = before === undefined ? undefined : new Date(before * 1000 + 999);
        return json(
          await shownSummaries(context, await listRuns(db, { sessionId, createdAfter, createdBefore, limit })),
        );
      },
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
        const { db } = await service.queue();
        const { sessionId } = await visibleSession(db, call.param("session_id"), call);
        const runId = call.param("run_id");
        const run = z.guid().safeParse(runId).success ? await readRun(db, runId.toLowerCase()) : undefined;
        if (run?.sessionId !== sessionId) throw noSuchRun(runId);
        return json((await shownSummaries(context, [run]))[0]);
      },
    ),
  ];
}
