import { submitSteer } from "../../../agents/steer.js";
import { steerFormSchema, steerHeadersSchema } from "../../../wire/run-requests.js";
import { steerReceiptSchema, wireSteerReceipt } from "../../../wire/steers.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { attachmentsOf, refuseLongMessage, refuseUnsupported } from "./inputs.js";
import type { RunTarget } from "./target.js";

export function steerRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: `${target.path}/{run_id}/steer`,
      operationId: `steer_${target.type}_run`,
      tag: target.tag,
      summary: "Send a message to a run",
      description:
        "The message is stored, and the model reads it once, at its next step. If the run has ended or is not " +
        "steerable, the message becomes the session's next run. The answer names the run that has it.",
      access: target.access("run"),
      headers: steerHeadersSchema,
      body: steerFormSchema,
      form: true,
      plainErrors: ["files", "images", "input_files"],
      answers: { 200: jsonAnswer("The message is stored", steerReceiptSchema) },
      errors: {
        409: "The Idempotency-Key was used for another message to this run",
        429: "The message would be a new run, and the queue is full. See Retry-After",
        500: "The factory failed",
      },
    },
    async (call) => {
      const { body } = call;
      const run = await target.head(call, call.caller.sessionId ?? body.session_id);
      refuseUnsupported(body, steerFormSchema);
      const runner = await target.reopen(call, run, "only they can steer it.");
      refuseLongMessage(body.message, runner);
      const options = { ...attachmentsOf(body), idempotencyKey: call.headers["idempotency-key"] };
      return json(wireSteerReceipt(await submitSteer(runner, run.runId, body.message, options, true)));
    },
  );
}
