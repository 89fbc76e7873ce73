import { limitsOf } from "../../../agents/inputs/limits.js";
import { submitRun } from "../../../agents/submission.js";
import { choicesIn, wireOfferedChoices } from "../../../wire/choices.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { builtLimitsSchema, limitsQuerySchema } from "../../../wire/run-limits.js";
import { runFormSchema, runHeadersSchema } from "../../../wire/run-requests.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import { type FrameMaker, submittedFrames, withoutDetail } from "./frames.js";
import { refuseLongMessage, refuseUnsupported, runInputsOf } from "./inputs.js";
import { runStream, STREAM_ANSWER } from "./stream.js";
import type { RunTarget } from "./target.js";

export function submitRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: target.path,
      operationId: `create_${target.type}_run`,
      tag: target.tag,
      summary: "Start a run",
      description:
        "Queues one turn. With stream, the answer is its events. Without, it is the finished run or, with background, " +
        "the run's ids at once. Disconnecting never cancels the run.",
      access: target.access("run"),
      headers: runHeadersSchema,
      body: runFormSchema,
      form: true,
      plainErrors: [
        "metadata",
        "factory_input",
        "output_schema",
        "files",
        "images",
        "input_files",
        "workspace",
        "workspace_archive",
      ],
      answers: {
        200: {
          description: "The run's events, or the finished run whatever its status",
          content: { ...STREAM_ANSWER.content, "application/json": wireRunSchema },
        },
        202: jsonAnswer("The run is queued", acceptedRunSchema),
      },
      errors: {
        404: "No such component, or the session is another's, or must exist and does not",
        409: "The Idempotency-Key was used for a different request",
        429: "The queue is full. See Retry-After",
        500: "The run failed before it could start",
      },
    },
    async (call) => {
      const { body } = call;
      refuseUnsupported(body, runFormSchema);
      const { runner, ...ids } = await target.open(call, body);
      refuseLongMessage(body.message, runner);
      const options = {
        ...ids,
        ...runInputsOf(body),
        ...choicesIn(body),
        metadata: body.metadata,
        outputSchema: body.output_schema,
        idempotencyKey: call.headers["idempotency-key"],
      };
      const { run, created } = await submitRun(runner, body.message, options, true);
      if (!body.stream) return answerWithRun(target.context, call, run, body.background);
      const frames = submittedFrames(run, created);
      const shown: FrameMaker = body.stream_events ? frames : (followed) => withoutDetail(frames(followed));
      return runStream(target.context, call, run, -1, shown);
    },
  );
}

export function limitsRoute(target: RunTarget): Route {
  const { type } = target;
  return route(
    {
      method: "get",
      path: `/${type}s/{${type}_id}/limits`,
      operationId: `get_${type}_limits`,
      tag: target.tag,
      summary: "See what a run may bring",
      description:
        "For checking a message before it is sent. A factory or a stored component is built as for that run, but nothing is stored.",
      access: target.access("run"),
      query: limitsQuerySchema,
      answers: { 200: jsonAnswer("The limits", builtLimitsSchema) },
      errors: { 404: "No such component", 500: "The factory failed" },
    },
    async (call) => {
      const { runner } = await target.open(call, call.query);
      const { choices, steerable = false } = runner.options.info;
      return json({ ...limitsOf(runner), choices: choices && wireOfferedChoices(choices), steerable });
    },
  );
}
