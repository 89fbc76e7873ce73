import { readRunOutline } from "../../../queue/records.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { approvalsIn, continueFormSchema } from "../../../wire/run-requests.js";
import { HttpError } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import { eventFrames, noSuchRun } from "./frames.js";
import { type RunTarget, STREAM_ANSWER } from "./target.js";

/** AgentOS's ways of changing what a run has already done. */
const REWRITES = ["input", "fork", "regenerate", "additional_instructions"];

export function continueRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: `${target.path}/{run_id}/continue`,
      operationId: `continue_${target.type}_run`,
      tag: "Runs",
      summary: "Answer a paused run",
      description:
        "Send each waiting tool back with confirmed set. The run keeps its id, and its events go on counting.",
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
      const paused = await target.findRun(call, call.caller.sessionId ?? body.session_id);
      if (!paused) throw noSuchRun(call.param("run_id"));
      const queue = await target.context.service.queue();
      const index = await queue.continue(
        paused.runId,
        approvalsIn(body, paused.pendingApprovals),
        body.answered_before,
      );
      if (body.stream) return target.stream(call, paused, index - 1, eventFrames);
      return answerWithRun(target, call, (await readRunOutline(queue.db, paused.runId)) ?? paused, body.background);
    },
  );
}
