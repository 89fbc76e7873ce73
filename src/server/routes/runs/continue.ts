import { readRunOutline } from "../../../queue/records.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { continueFormSchema } from "../../../wire/run-requests.js";
import { HttpError } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import { eventFrames } from "./frames.js";
import { runStream, STREAM_ANSWER } from "./stream.js";
import type { RunTarget } from "./target.js";

/** AgentOS's ways of changing what a run has already done. */
const REWRITES = ["input", "fork", "regenerate", "additional_instructions"];

export function continueRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: `${target.path}/{run_id}/continue`,
      operationId: `continue_${target.type}_run`,
      tag: target.tag,
      summary: "Answer a paused run",
      description:
        "Send each waiting tool back with confirmed set or, if it has questions, with answers. The run keeps its id, and its events go on counting.",
      access: target.access("run"),
      body: continueFormSchema,
      form: true,
      plainErrors: ["session_id", "tools", "requirements", "step_requirements"],
      answers: {
        200: {
          description: "The run's events from RunContinued on, or the run once it has ended or paused again",
          content: { ...STREAM_ANSWER.content, "application/json": wireRunSchema },
        },
        202: jsonAnswer("The answer is stored", acceptedRunSchema),
      },
      errors: { 409: "The run is not paused, or not at the pause that answered_before names" },
    },
    async (call) => {
      const { body } = call;
      const rewrite = REWRITES.find((name) => body[name] && !/^false$/i.test(String(body[name])));
      if (rewrite)
        throw new HttpError(
          400,
          `The field "${rewrite}" is refused: a run can only go on from its pause. Fork or rewind its session instead.`,
        );
      const { run, lastIndex } = await target.continue(call, body);
      if (body.stream) return runStream(target.context, call, run, lastIndex, eventFrames);
      return answerWithRun(target.context, call, (await readRunOutline(call.sql, run.runId)) ?? run, body.background);
    },
  );
}
