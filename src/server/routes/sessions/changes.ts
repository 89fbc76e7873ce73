import { randomUUID } from "node:crypto";
import type { z } from "zod";
import { createSession, updateSession } from "../../../sessions/records.js";
import {
  deleteSessionsSchema,
  newSessionSchema,
  renameSchema,
  sessionChangesSchema,
  sessionDetailSchema,
  sessionQuerySchema,
} from "../../../wire/sessions.js";
import { owns, requireScope } from "../../access/caller.js";
import { HttpError, noContent, quoted } from "../../http/responses.js";
import { jsonAnswer, type Route, type RouteCall, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { sessionDetail } from "./detail.js";
import { noSuchSession, sessionAccess, userFilter, visibleSession } from "./lookup.js";

type Change = RouteCall<z.infer<typeof sessionQuerySchema>, z.infer<typeof sessionChangesSchema>, unknown>;

/** The routes that create, change and delete sessions. */
export function sessionChangeRoutes(context: RouteContext): Route[] {
  const { service } = context;
  async function change(call: Change): Promise<Response> {
    const { session_name: name, session_state: state, metadata, summary } = call.body;
    const { sessionId } = await visibleSession(call);
    const session = await updateSession(call.sql, sessionId, { name, state, metadata, summary });
    if (!session) throw noSuchSession(sessionId);
    return sessionDetail(context, call, session);
  }

  const changing = {
    tag: "Sessions",
    access: sessionAccess("write"),
    query: sessionQuerySchema,
    answers: { 200: jsonAnswer("The session as it is now", sessionDetailSchema) },
  };
  const deleting = {
    method: "delete",
    tag: "Sessions",
    description: "Cancels what is running, and removes the computer, runs, events and checkpoints too.",
    answers: { 204: { description: "Gone, or never there" } },
  } as const;
  const byUser = sessionQuerySchema.pick({ user_id: true });

  return [
    route(
      {
        method: "post",
        path: "/sessions",
        operationId: "create_session",
        tag: "Sessions",
        summary: "Create an empty session",
        description:
          "A first run does this too. Without agent_id, the session goes to the first agent that runs in it.",
        access: { resource: "sessions", actions: ["write"], each: true },
        query: sessionQuerySchema.pick({ type: true }),
        body: newSessionSchema,
        answers: { 201: jsonAnswer("The new session", sessionDetailSchema) },
        errors: { 409: "The session_id is taken" },
      },
      async (call) => {
        const { caller, body } = call;
        const { type = "agent" } = call.query;
        const sessionId = caller.sessionId ?? body.session_id ?? randomUUID();
        requireScope(caller, "sessions", "write", sessionId);
        const session = await createSession(call.sql, {
          sessionId,
          componentType: type,
          componentId: body[`${type}_id`],
          userId: caller.userId ?? body.user_id,
          name: body.session_name,
          state: body.session_state,
          metadata: body.metadata,
        });
        if (!session) throw new HttpError(409, `The session_id ${quoted(sessionId)} is taken. Choose another.`);
        return sessionDetail(context, call, session, 201);
      },
    ),
    route(
      {
        ...changing,
        method: "patch",
        path: "/sessions/{session_id}",
        operationId: "update_session",
        summary: "Change a session",
        description: "Replaces each field that is given. They are stored for the client: the agent never sees them.",
        body: sessionChangesSchema,
      },
      change,
    ),
    route(
      {
        ...changing,
        method: "post",
        path: "/sessions/{session_id}/rename",
        operationId: "rename_session",
        summary: "Rename a session",
        body: renameSchema,
      },
      change,
    ),
    route(
      {
        ...deleting,
        path: "/sessions/{session_id}",
        operationId: "delete_session",
        summary: "Delete a session",
        access: sessionAccess("delete"),
        query: byUser,
      },
      async ({ caller, query, param }) => {
        await service.deleteSessions({ sessionIds: [param("session_id")], userId: userFilter(caller, query) });
        return noContent();
      },
    ),
    route(
      {
        ...deleting,
        path: "/sessions",
        operationId: "delete_sessions",
        summary: "Delete several sessions",
        access: { resource: "sessions", actions: ["delete"], each: true },
        query: byUser,
        body: deleteSessionsSchema,
      },
      async ({ caller, query, body: { session_ids: sessionIds } }) => {
        for (const id of sessionIds) requireScope(caller, "sessions", "delete", id);
        if (sessionIds.length > 0) await service.deleteSessions({ sessionIds, userId: userFilter(caller, query) });
        return noContent();
      },
    ),
    // Not DELETE /sessions?user_id= without a body: a proxy that drops a DELETE's body would widen a request to this.
    route(
      {
        ...deleting,
        path: "/users/{user_id}/sessions",
        operationId: "delete_user_sessions",
        summary: "Delete all of a user's sessions",
        access: { resource: "sessions", actions: ["delete"] },
      },
      async ({ caller, param }) => {
        const userId = param("user_id");
        if (!owns(caller, { userId }))
          throw new HttpError(403, "user_id is not the caller's own. This needs the admin scope.");
        await service.deleteSessions({ userId });
        return noContent();
      },
    ),
  ];
}
