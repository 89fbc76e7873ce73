import { submitRetry } from "../../../agents/retry.js";
import { readRunOutline } from "../../../queue/records.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { retryFormSchema } from "../../../wire/run-requests.js";
import { requireScope } from "../../access/caller.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import { submittedFrames } from "./frames.js";
import { refuseUnsupported } from "./inputs.js";
import { runStream, STREAM_ANSWER } from "./stream.js";
import type { RunTarget } from "./target.js";

export function retryRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: `${target.path}/{run_id}/retry`,
      operationId: `retry_${target.type}_run`,
      tag: target.tag,
      summary: "Go on from a failed or cancelled run",
      description:
        "Queues a new run with the same message and attachments. It goes on from the draft, or from the start if " +
        "there is none. A run has one retry, so asking again gives the same new run. To retry a command, or a " +
        "change of a service, also takes the scope sessions:exec.",
      access: target.access("run"),
      body: retryFormSchema,
      form: true,
      answers: {
        200: {
          description: "The new run's events, or the new run once it has finished, whatever its status",
          content: { ...STREAM_ANSWER.content, "application/json": wireRunSchema },
        },
        202: jsonAnswer("The new run is queued", acceptedRunSchema),
      },
      errors: {
        400: "The run has neither failed nor been cancelled, or max_tokens is over the component's own limit",
        409: "The session has moved on from the draft. Fork it at this run instead",
        429: "The queue is full. See Retry-After",
        500: "The new run failed before it could start",
      },
    },
    async (call) => {
      const { body } = call;
      const failed = await target.head(call, call.caller.sessionId ?? body.session_id);
      const kind = (await readRunOutline(call.sql, failed.runId))?.kind;
      if (kind === "exec" || kind === "service") requireScope(call.caller, "sessions", "exec", failed.sessionId);
      refuseUnsupported(body, retryFormSchema);
      const runner = await target.reopen(call, failed, "only they can retry it. An admin can requeue its job.");
      const { run, created } = await submitRetry(runner, failed.runId, { maxTokens: body.max_tokens });
      if (!body.stream) return answerWithRun(target.context, call, run, body.background);
      return runStream(target.context, call, run, -1, submittedFrames(run, created));
    },
  );
}
