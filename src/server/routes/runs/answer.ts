import { isAtRest } from "../../../core/run.js";
import { type RunHead, readRunHead, readRunOutline, runNotFound } from "../../../queue/records.js";
import { HttpError, json, toReportedError } from "../../http/responses.js";
import { type AdmittedCall, withoutBody } from "../../http/route.js";
import { stoppedWaiting } from "../../http/waits.js";
import type { RouteContext } from "../context.js";
import { shownRun } from "./view.js";

type Accepted = Pick<RunHead, "runId" | "sessionId" | "status">;

async function restedRun(
  context: RouteContext,
  call: AdmittedCall,
  { runId, status }: Accepted,
  signal: AbortSignal,
): Promise<Response> {
  const queue = await context.service.queue();
  if (!isAtRest(status)) await queue.watch.rest(runId, signal);
  const run = await readRunHead(queue.db, runId);
  if (!run) throw runNotFound(runId);
  const error = run.status === "ERROR" && !run.startedAt && (await readRunOutline(queue.db, runId))?.error;
  if (error) throw new HttpError(500, { detail: error.message, error_type: error.code });
  // The run has been paid for, so its answer waits for room rather than be refused.
  call.memory.refusable = false;
  return shownRun(context, call, run);
}

/** The run is stored by now, so an error carries its ids: the client should poll, not submit again. */
async function awaitRun(context: RouteContext, call: AdmittedCall, accepted: Accepted): Promise<Response> {
  const ids = { run_id: accepted.runId, session_id: accepted.sessionId };
  const wait = context.waits.begin(call.request);
  try {
    return await restedRun(context, call, accepted, wait.signal);
  } catch (error) {
    if (wait.signal.aborted)
      throw stoppedWaiting(call.request, "the run goes on. Poll it, or retry with the same Idempotency-Key.", ids);
    const { status, body, headers } = toReportedError(error, call.onError);
    throw new HttpError(status, { ...body, ...ids }, headers);
  } finally {
    wait.abort();
  }
}

/** The answer to a request that did not ask for a stream: the run's ids at once, or the run when it is at rest. */
export function answerWithRun(
  context: RouteContext,
  call: AdmittedCall,
  { runId, sessionId, status }: Accepted,
  background: boolean,
): Promise<Response> {
  if (background) return Promise.resolve(json({ run_id: runId, session_id: sessionId, status }, 202));
  // Not async, which would keep the body and the run's message for as long as the request waits.
  return awaitRun(context, withoutBody(call), { runId, sessionId, status });
}
