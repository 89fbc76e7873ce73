import { derivedId } from "../core/derived-id.js";
import { TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import { readAttachments } from "./attachments.js";
import { findJob } from "./jobs.js";
import { runNotFound } from "./records.js";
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

/** The submission that repeats a failed or cancelled run. A final state is never undone, so it makes a new run. */
export async function requeueOf(sql: Sql, runId: string, graceSeconds: number): Promise<Submission> {
  const job = await findJob(sql, runId);
  const [row] = await sql.query<{ keepsEvents: boolean; serial: boolean; recent: boolean; servedBy: string | null }>(
    `SELECT keeps_events AS "keepsEvents", served_by AS "servedBy", finished_at > now() - make_interval(secs => $2) AS recent,
       EXISTS (SELECT FROM lanes WHERE id = lane_id AND shared) AS serial FROM runs WHERE id = $1`,
    [runId, graceSeconds],
  );
  if (!job || !row) throw runNotFound(runId);
  if (job.status !== "ERROR" && job.status !== "CANCELLED") {
    throw new TurnholdError(
      "invalid_request",
      `Run ${runId} is ${job.status}. Only a failed or cancelled run can be requeued.`,
    );
  }
  if (job.parentRunId) {
    throw new TurnholdError("invalid_request", `Run ${runId} worked for run ${job.parentRunId}. Requeue that one.`);
  }
  if (job.status === "ERROR" && row.recent) {
    const message = `Run ${runId} failed less than ${graceSeconds} s ago, and its turn may still be stopping. Wait, or force it.`;
    throw new TurnholdError("run_busy", message);
  }
  const { sessionId, userId, componentType: type, componentId: id } = job;
  const request = { ...job.request, idempotencyKey: undefined, trace: undefined, requeuedFrom: runId };
  const attachments = (await readAttachments(sql, runId, request.attachments)).map(({ content }) => content);
  const { serial, keepsEvents } = row;
  return {
    runId: repeatIdOf(runId),
    sessionId,
    userId,
    requireSession: true,
    component: { type, id },
    servedBy: row.servedBy ?? undefined,
    request,
    attachments,
    serial,
    keepsEvents,
  };
}
