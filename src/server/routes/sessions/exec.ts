import { storeOperation } from "../../../agents/submission.js";
import { execRequestSchema } from "../../../wire/exec.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import { sessionQuerySchema } from "../../../wire/sessions.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { answerWithRun } from "../runs/answer.js";
import { submittedFrames } from "../runs/frames.js";
import { runStream, STREAM_ANSWER } from "../runs/stream.js";
import { actingAgent } from "./acting-agent.js";
import { sessionAccess } from "./lookup.js";

export function execRoute(context: RouteContext): Route {
  return route(
    {
      method: "post",
      path: "/sessions/{session_id}/exec",
      operationId: "exec_in_session",
      tag: "Sessions",
      summary: "Run a command in a session's computer",
      description:
        "A run of its own, in its place among the session's turns. It commits what the command has changed, whatever " +
        "the exit code. With agent_id it creates the session if need be, which also takes the scope to run that agent.",
      access: sessionAccess("exec"),
      query: sessionQuerySchema.pick({ user_id: true }),
      headers: runHeadersSchema,
      body: execRequestSchema,
      answers: {
        200: {
          description: "The finished run whatever its status, or with stream its events",
          content: { ...STREAM_ANSWER.content, "application/json": wireRunSchema },
        },
        202: jsonAnswer("The run is queued", acceptedRunSchema),
      },
      errors: {
        400: "A field is refused, or the session's agent has no sandbox",
        403: "A missing scope, or another user's session",
        404: "No such agent, or no such session and no agent_id",
        409: "The Idempotency-Key was used for a different request",
        429: "The queue is full. See Retry-After",
        500: "The run failed before it could start",
      },
    },
    async (call) => {
      const { command, cwd, env, timeout_seconds: timeoutSeconds, metadata, stream, background } = call.body;
      const { runner, ...ids } = await actingAgent(context.service, call, call.body);
      const options = { ...ids, metadata, idempotencyKey: call.headers["idempotency-key"] };
      const operation = { kind: "exec", command, cwd, env, timeoutSeconds } as const;
      const { run, created } = await storeOperation(
        runner,
        call.param("session_id"),
        { input: command, operation },
        options,
      );
      if (!stream) return answerWithRun(context, call, run, background);
      return runStream(context, call, run, -1, submittedFrames(run, created));
    },
  );
}
