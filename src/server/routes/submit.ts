import { isAtRest } from "../../protocol/run.js";
import { acceptedRunSchema, wireRunSchema } from "../../protocol/wire/run.js";
import { runFormSchema, runHeadersSchema } from "../../protocol/wire/run-requests.js";
import { HttpError } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import { answerWithRun } from "./run-answer.js";
import { eventFrames, resumedFrames, withoutToolCalls } from "./run-frames.js";
import { refuseUnsupported, runInputsOf } from "./run-inputs.js";
import { type RunTarget, STREAM_ANSWER } from "./run-target.js";

export function submitRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: target.path,
      operationId: `create_${target.type}_run`,
      tag: "Runs",
      summary: "Start a run",
      description:
        "Queues one turn. With stream, the answer is its events. Without, it is the finished run or, with background, " +
        "the run's ids at once. Disconnecting never cancels the run.",
      access: target.access("run"),
      headers: runHeadersSchema,
      body: runFormSchema,
      form: true,
      plainErrors: ["metadata", "output_schema", "files", "images", "input_files", "workspace", "workspace_archive"],
      answers: {
        200: {
          description: "The run's events, or the finished run whatever its status",
          content: { ...STREAM_ANSWER.content, "application/json": wireRunSchema },
        },
        202: jsonAnswer("The run is queued", acceptedRunSchema),
      },
      errors: {
        404: "No such agent, or the session is another agent's or user's",
        409: "The Idempotency-Key was used for a different request",
        429: "The queue is full. See Retry-After",
        500: "The run failed before it could start",
      },
    },
    async (call) => {
      const { body, caller } = call;
      const component = target.component(call);
      refuseUnsupported(body);
      if (Buffer.byteLength(body.message) > component.maxMessageBytes) {
        const limit = `${component.maxMessageBytes} bytes. Send less, or raise the agent's maxMessageBytes`;
        throw new HttpError(413, `The field "message" is larger than ${limit}.`);
      }
      const { run, created } = await component.submit(body.message, {
        sessionId: caller.sessionId ?? body.session_id,
        userId: caller.userId ?? body.user_id,
        ...runInputsOf(body),
        metadata: body.metadata,
        outputSchema: body.output_schema,
        idempotencyKey: call.headers["idempotency-key"],
      });
      if (body.stream) {
        const frames = !created && isAtRest(run.status) ? resumedFrames : eventFrames;
        return target.stream(call, run, -1, body.stream_events ? frames : (tail) => withoutToolCalls(frames(tail)));
      }
      return answerWithRun(target, call, run, body.background);
    },
  );
}
