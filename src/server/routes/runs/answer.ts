import { TurnholdError } from "../../../core/errors.js";
import { isAtRest } from "../../../core/run.js";
import type { Sql } from "../../../db/sql.js";
import { type RunHead, readRunHead, readRunOutline, runNotFound } from "../../../queue/records.js";
import { HttpError, json, toHttpError, toReportedError } from "../../http/responses.js";
import { type AdmittedCall, withoutBody } from "../../http/route.js";
import { stoppedWaiting } from "../../http/waits.js";
import type { RouteContext } from "../context.js";
import { shownRun } from "./view.js";

type Accepted = Pick<RunHead, "runId" | "sessionId" | "status"> & { mustCommit?: boolean };

/** Fails the request as the run has failed. */
async function refuseUncommitted(sql: Sql, runId: string): Promise<never> {
  const { error } = (await readRunOutline(sql, runId)) ?? {};
  if (!error) throw new HttpError(409, "The run was cancelled, and nothing has changed.");
  // Not 429 or 503: the same request with the same key would only get the same run.
  const { status, body } = toHttpError(new TurnholdError(error.code, error.message));
  throw new HttpError(status < 500 && status !== 429 ? status : 500, body);
}

async function restedRun(
  context: RouteContext,
  call: AdmittedCall,
  { runId, status, mustCommit }: Accepted,
  signal: AbortSignal,
): Promise<Response> {
  const queue = await context.service.queue();
  if (!isAtRest(status)) await queue.watch.rest(runId, signal);
  const run = await readRunHead(queue.db, runId);
  if (!run) throw runNotFound(runId);
  if (mustCommit && run.status !== "COMPLETED") return refuseUncommitted(queue.db, runId);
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
  { runId, sessionId, status, mustCommit }: Accepted,
  background: boolean,
): Promise<Response> {
  if (background) return Promise.resolve(json({ run_id: runId, session_id: sessionId, status }, 202));
  // Not async, which would keep the body and the run's message for as long as the request waits.
  return awaitRun(context, withoutBody(call), { runId, sessionId, status, mustCommit });
}

/** The same for a request that succeeds only if its run commits. */
export const answerOnceCommitted: typeof answerWithRun = (context, call, run, background) =>
  answerWithRun(context, call, { ...run, mustCommit: true }, background);
