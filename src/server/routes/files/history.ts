import { randomUUID } from "node:crypto";
import { rebuiltRunner } from "../../../compose/factory/session.js";
import { forkOrigin } from "../../../sessions/timeline.js";
import {
  forkRequestSchema,
  rewindRequestSchema,
  timelineSchema,
  wireCheckpoint,
  wireForkOrigin,
} from "../../../wire/files.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import { sessionDetailSchema, sessionQuerySchema } from "../../../wire/sessions.js";
import { requireScope } from "../../access/caller.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { answerWithRun } from "../runs/answer.js";
import { sessionDetail } from "../sessions/detail.js";
import { sessionAccess, visibleSession } from "../sessions/lookup.js";
import { type FileLookup, TAG } from "./lookup.js";

/** A session's checkpoints, and the two ways of going back to one. */
export function historyRoutes(context: RouteContext, lookup: FileLookup): Route[] {
  const { service } = context;
  const shared = { tag: TAG, query: sessionQuerySchema.pick({ user_id: true }) };
  const notKept = { 404: "No such session or kept checkpoint, or the session is another user's" };

  return [
    route(
      {
        ...shared,
        method: "get",
        path: "/sessions/{session_id}/checkpoints",
        operationId: "list_checkpoints",
        summary: "List a session's checkpoints",
        access: sessionAccess("read"),
        answers: { 200: jsonAnswer("The kept checkpoints", timelineSchema) },
      },
      async (call) => {
        const session = lookup.handleOf(await visibleSession(call));
        const origin = await forkOrigin(call.sql, session.id);
        return json({
          checkpoints: (await session.checkpoints()).map(wireCheckpoint),
          forked_from: origin && wireForkOrigin(origin),
        });
      },
    ),
    route(
      {
        ...shared,
        method: "post",
        path: "/sessions/{session_id}/fork",
        operationId: "fork_session",
        summary: "Fork a session",
        description:
          "The new session has the files, the conversation and the runs up to a kept turn or a draft, and the same agent and user. " +
          "It needs sessions:read on the parent and sessions:write on the new id.",
        access: { resource: "sessions", actions: ["read", "write"], each: true },
        body: forkRequestSchema,
        answers: { 201: jsonAnswer("The new session", sessionDetailSchema) },
        errors: { ...notKept, 409: "The session_id is taken" },
      },
      async (call) => {
        const { caller, body, param } = call;
        const sessionId = caller.sessionId ?? body.session_id ?? randomUUID();
        requireScope(caller, "sessions", "read", param("session_id"));
        requireScope(caller, "sessions", "write", sessionId);
        await lookup.handleOf(await visibleSession(call)).fork({ at: body.at, sessionId, name: body.session_name });
        return sessionDetail(context, call, await visibleSession(call, sessionId), 201);
      },
    ),
    route(
      {
        ...shared,
        method: "post",
        path: "/sessions/{session_id}/rewind",
        operationId: "rewind_session",
        summary: "Rewind a session",
        description:
          "A run of its own, in its place among the session's turns. The runs that it undoes stay, as rewound.",
        access: sessionAccess("write"),
        headers: runHeadersSchema,
        body: rewindRequestSchema,
        answers: {
          200: jsonAnswer("The finished run, whatever its status", wireRunSchema),
          202: jsonAnswer("The run is queued", acceptedRunSchema),
        },
        errors: {
          ...notKept,
          409: "The Idempotency-Key was used for a different request",
          429: "The queue is full. See Retry-After",
        },
      },
      async (call) => {
        const options = { idempotencyKey: call.headers["idempotency-key"] };
        const session = await visibleSession(call);
        const built = await rebuiltRunner(service, session.sessionId);
        const run = await lookup.handleOf(session, built).queueRewind(call.body.to, options, false);
        return answerWithRun(context, call, run, call.body.background);
      },
    ),
  ];
}
