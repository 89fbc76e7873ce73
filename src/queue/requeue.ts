import { derivedId } from "../core/derived-id.js";
import { sessionMovedOn } from "../core/draft.js";
import { TurnholdError } from "../core/errors.js";
import type { Run } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { readAttachments } from "./attachments.js";
import { submissionOf } from "./follow-up.js";
import { readRunOutline, runNotFound } from "./records.js";
import { copySteers } from "./steers.js";
import type { Submission } from "./submit.js";

/** A run has one repeat, however often that is asked for, because the repeat can have only this id. */
const repeatIdOf = (runId: string): string => derivedId(runId, "requeue");

/** Of these runs, those that have been requeued, each with its repeat's id. */
export async function repeatsOf(sql: Sql, runIds: string[]): Promise<Map<string, string>> {
  const rows = await sql.query<{ original: string; id: string }>(
    "SELECT original, id FROM unnest($1::text[], $2::uuid[]) asked (original, id) JOIN runs USING (id)",
    [runIds, runIds.map(repeatIdOf)],
  );
  return new Map(rows.map(({ original, id }) => [original, id]));
}

/** The operator's requeue takes only a job, and not one whose turn may still be stopping. */
export async function checkRequeue(sql: Sql, runId: string, graceSeconds: number): Promise<void> {
  const [job] = await sql.query<{ isStopping: boolean }>(
    `SELECT status = 'ERROR' AND finished_at > now() - make_interval(secs => $2) AS "isStopping"
     FROM runs WHERE id = $1 AND NOT expired`,
    [runId, graceSeconds],
  );
  if (!job) throw runNotFound(runId);
  if (!job.isStopping) return;
  const message = `Run ${runId} failed less than ${graceSeconds} s ago, and its turn may still be stopping. Wait, or force it.`;
  throw new TurnholdError("run_busy", message);
}

/** A retry that ended before it had a draft of its own has left the earlier one as it was. */
async function draftToContinue(sql: Sql, run: Run, earlier: string | undefined): Promise<string | undefined> {
  const from = run.draft || !earlier ? run : await readRunOutline(sql, earlier);
  if (from?.draft && !from.draft.canContinue) throw sessionMovedOn(from, from.draft.conflicts);
  return from?.draft && from.runId;
}

/** The submission that goes on from a failed or cancelled run. A final state is never undone, so it makes a new run. */
export async function retryOf(sql: Sql, runId: string, maxTokens?: number): Promise<Submission> {
  const run = await readRunOutline(sql, runId);
  if (!run) throw runNotFound(runId);
  if (run.kind === "edit")
    throw new TurnholdError(
      "invalid_request",
      `Run ${runId} is an edit, which only its computer can make. It cannot be retried or requeued.`,
    );
  if (run.status !== "ERROR" && run.status !== "CANCELLED") {
    throw new TurnholdError(
      "invalid_request",
      `Run ${runId} is ${run.status}. Only a failed or cancelled run can be retried or requeued.`,
    );
  }
  if (run.parentRunId) {
    throw new TurnholdError("invalid_request", `Run ${runId} worked for run ${run.parentRunId}. Requeue that one.`);
  }
  const failed = await submissionOf(sql, runId);
  const draftOf = await draftToContinue(sql, run, failed.request.draftOf);
  const request = {
    ...failed.request,
    ...{ idempotencyKey: undefined, trace: undefined, requeuedFrom: runId, draftOf },
    choices: maxTokens ? { ...run.choices, maxTokens } : run.choices,
  };
  const attachments = (await readAttachments(sql, runId, request.attachments)).map(({ content }) => content);
  const repeatId = repeatIdOf(runId);
  const alongWith = run.steers && ((tx: Sql) => copySteers(tx, runId, repeatId));
  return { ...failed, runId: repeatId, request, attachments, alongWith };
}
