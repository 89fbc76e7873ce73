import { rebuiltRunner } from "../../../compose/factory/session.js";
import { keepRequestSchema } from "../../../wire/files.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import { sessionQuerySchema } from "../../../wire/sessions.js";
import { noContent } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { answerWithRun } from "../runs/answer.js";
import { runOfSession, sessionAccess, visibleSession } from "../sessions/lookup.js";
import { type FileLookup, TAG } from "./lookup.js";

/** What can be done with a failed or cancelled turn's draft, besides reading it and retrying its run. */
export function draftRoutes(context: RouteContext, lookup: FileLookup): Route[] {
  const shared = { tag: TAG, access: sessionAccess("write"), query: sessionQuerySchema.pick({ user_id: true }) };
  const noDraft = { 404: "No such session or run, the session is another user's, or the run has no draft" };

  return [
    route(
      {
        ...shared,
        method: "post",
        path: "/sessions/{session_id}/runs/{run_id}/keep",
        operationId: "keep_draft",
        summary: "Keep a run's draft",
        description:
          "The next turn starts from the draft's files and conversation. Like a rewind, this is a run of its own, " +
          "in its place among the session's turns.",
        headers: runHeadersSchema,
        body: keepRequestSchema,
        answers: {
          200: jsonAnswer("The finished run, whatever its status", wireRunSchema),
          202: jsonAnswer("The run is queued", acceptedRunSchema),
        },
        errors: {
          ...noDraft,
          409: "The session has moved on from the draft, or the Idempotency-Key was used for a different request",
          429: "The queue is full. See Retry-After",
        },
      },
      async (call) => {
        const options = { idempotencyKey: call.headers["idempotency-key"] };
        const session = await visibleSession(call);
        const { runId } = await runOfSession(call, session);
        const built = await rebuiltRunner(context.service, session.sessionId);
        const run = await lookup.handleOf(session, built).queueKeep(runId, options, false);
        return answerWithRun(context, call, run, call.body.background);
      },
    ),
    route(
      {
        ...shared,
        method: "delete",
        path: "/sessions/{session_id}/runs/{run_id}/draft",
        operationId: "discard_draft",
        summary: "Discard a run's draft",
        description: "The run itself stays. A retry of it then starts from the beginning.",
        answers: { 204: { description: "The draft is deleted" } },
        errors: noDraft,
      },
      async (call) => {
        const session = await visibleSession(call);
        await lookup.handleOf(session).discard((await runOfSession(call, session)).runId);
        return noContent();
      },
    ),
  ];
}
