import { isAtRest, type Run } from "../../protocol/run.js";
import { acceptedRunSchema, wireAcceptedRun, wireRun, wireRunSchema } from "../../protocol/wire/run.js";
import { runFormSchema, runHeadersSchema } from "../../protocol/wire/run-requests.js";
import { HttpError, json, quoted, RETRY_SOON, toHttpError } from "../http/responses.js";
import { type Arrival, jsonAnswer, type Route, route } from "../http/route.js";
import { eventFrames, resumedFrames, withoutToolCalls } from "./run-frames.js";
import { type RunTarget, STREAM_ANSWER } from "./run-target.js";

const ATTACHMENT_FIELDS = ["files", "files_metadata", "input_files", "images", "audio", "videos", "media"];

/** Clients fill in options that they do not use with one of these. */
function isEmpty(value: unknown): boolean {
  if (typeof value === "string") return /^\s*(\[\s*\]|\{\s*\}|null)\s*$/.test(value);
  return typeof value === "object" && value !== null && !(value instanceof Blob) && Object.keys(value).length === 0;
}

function refuseUnsupported(fields: Record<string, unknown>): void {
  const name = Object.keys(fields).find((key) => !Object.hasOwn(runFormSchema.shape, key) && !isEmpty(fields[key]));
  if (name === undefined) return;
  let reason = `it would have no effect. The fields are: ${Object.keys(runFormSchema.shape).join(", ")}`;
  if (name === "version") reason = "an agent that is defined in code has no versions. Leave it out";
  if (ATTACHMENT_FIELDS.includes(name)) reason = "this server takes no attachments. Put the text in message";
  throw new HttpError(400, {
    detail: `The field ${quoted(name)} is refused: ${reason}.`,
    error_type: "invalid_request",
  });
}

/** The run is stored by now, so an error carries its ids: the client should poll, not submit again. */
async function awaitRun(target: RunTarget, call: Arrival, accepted: Run): Promise<Run> {
  const { service, waits, onError } = target.context;
  const ids = { run_id: accepted.runId, session_id: accepted.sessionId };
  const wait = waits.begin(call.request);
  let run: Run;
  try {
    run = isAtRest(accepted.status) ? accepted : await (await service.queue()).wait(accepted.runId, wait.signal);
  } catch (error) {
    if (wait.signal.aborted) {
      const detail =
        "The server stopped waiting, but the run goes on. Poll it, or retry with the same Idempotency-Key.";
      // 499 is for the log alone: its client has left.
      throw new HttpError(
        call.request.signal.aborted ? 499 : 503,
        { detail, error_type: "closed", ...ids },
        RETRY_SOON,
      );
    }
    const { status, body, headers } = toHttpError(error);
    if (status === 500) onError(error);
    throw new HttpError(status, { ...body, ...ids }, headers);
  } finally {
    wait.abort();
  }
  if (!run.error || run.startedAt) return run;
  throw new HttpError(500, { detail: run.error.message, error_type: run.error.code, ...ids });
}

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
      plainErrors: ["metadata", "output_schema"],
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
        metadata: body.metadata,
        outputSchema: body.output_schema,
        idempotencyKey: call.headers["idempotency-key"],
      });
      if (body.stream) {
        const frames = !created && isAtRest(run.status) ? resumedFrames : eventFrames;
        return target.stream(call, run, -1, body.stream_events ? frames : (tail) => withoutToolCalls(frames(tail)));
      }
      if (body.background) return json(wireAcceptedRun(run), 202);
      return json(wireRun(await awaitRun(target, call, run), component.name));
    },
  );
}
