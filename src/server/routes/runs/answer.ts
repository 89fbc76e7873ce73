import { isAtRest, type Run } from "../../../protocol/run.js";
import { wireAcceptedRun } from "../../../protocol/wire/run.js";
import { HttpError, json, RETRY_SOON, toHttpError } from "../../http/responses.js";
import type { Arrival } from "../../http/route.js";
import type { RunTarget } from "./target.js";
import { shownRun } from "./view.js";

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

/** The answer to a request that did not ask for a stream: the run's ids at once, or the run when it is at rest. */
export async function answerWithRun(
  target: RunTarget,
  call: Arrival,
  run: Run,
  background: boolean,
): Promise<Response> {
  if (background) return json(wireAcceptedRun(run), 202);
  return json(await shownRun(target.context, call, await awaitRun(target, call, run)));
}
