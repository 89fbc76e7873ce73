import type { AgentSession } from "../../../agents/session.js";
import { TurnholdError } from "../../../core/errors.js";
import { pushRequestSchema, syncRequestSchema } from "../../../wire/git.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import { sessionQuerySchema } from "../../../wire/sessions.js";
import { type AdmittedCall, jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import type { FileLookup } from "../files/lookup.js";
import { answerWithRun } from "../runs/answer.js";
import { builtFor } from "./agent.js";
import { sessionAccess, visibleSession } from "./lookup.js";

const QUEUED = { wait: false, remote: true };

/** The two runs that reach a session's repository. */
export function gitRoutes(context: RouteContext, lookup: FileLookup): Route[] {
  async function sessionOf(call: AdmittedCall & { query: { user_id?: string } }): Promise<AgentSession> {
    const session = await visibleSession(call);
    // The run would use that user's token, and commit in their name.
    if ((call.caller.userId ?? session.userId) !== session.userId)
      throw new TurnholdError("permission_denied", "The session is another user's, and only they can push or sync it.");
    return lookup.handleOf(session, await builtFor(context.service, call, session));
  }

  const shared = {
    method: "post",
    tag: "Git",
    access: sessionAccess("write"),
    query: sessionQuerySchema.pick({ user_id: true }),
    headers: runHeadersSchema,
    answers: {
      200: jsonAnswer("The finished run, whatever its status", wireRunSchema),
      202: jsonAnswer("The run is queued", acceptedRunSchema),
    },
  } as const;
  const errors = {
    400: "A field is refused, or the session did not begin from a repository's URL",
    409: "The Idempotency-Key was used for a different request",
    429: "The queue is full. See Retry-After",
    500: "The run failed before it could start",
  };

  return [
    route(
      {
        ...shared,
        path: "/sessions/{session_id}/push",
        operationId: "push_session",
        summary: "Push a session's work to a branch",
        description:
          "A run of its own, in its place among the session's turns. It commits what is uncommitted, and fails with " +
          "push_rejected rather than overwrite commits that the session has not seen.",
        body: pushRequestSchema,
        errors: {
          ...errors,
          403: "A missing scope, another user's session, or a branch that workspaces.allowPush refuses",
        },
      },
      async (call) => {
        const { background, ...fields } = call.body;
        const options = { ...fields, idempotencyKey: call.headers["idempotency-key"] };
        return answerWithRun(context, call, await (await sessionOf(call)).queuePush(options, QUEUED), background);
      },
    ),
    route(
      {
        ...shared,
        path: "/sessions/{session_id}/sync",
        operationId: "sync_session",
        summary: "Bring upstream into a session",
        description:
          "A run of its own, in its place among the session's turns. It moves the session's base, so that the diff " +
          "stays the agent's own work. A conflict fails it with merge_conflict, and its sync has the files.",
        body: syncRequestSchema,
        errors,
      },
      async (call) => {
        const { background, keep_conflicts: keepConflicts, ...fields } = call.body;
        const options = { ...fields, keepConflicts, idempotencyKey: call.headers["idempotency-key"] };
        return answerWithRun(context, call, await (await sessionOf(call)).queueSync(options, QUEUED), background);
      },
    ),
  ];
}
