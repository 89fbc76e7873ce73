import type { ComponentType } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { CHILD, type RunRequest, type RunResult, runNotFound } from "./records.js";
import { POSITIONS_PER_STEER, readSteers, type SteerBody } from "./steers.js";
import { type Submission, submitAdmitted } from "./submit.js";

const SUBMITTED = `
SELECT r.id AS "runId", s.id AS "sessionId", s.user_id AS "userId", s.component_type AS type, s.component_id AS id,
  r.request, r.keeps_events AS "keepsEvents", r.served_by AS "servedBy",
  EXISTS (SELECT FROM lanes WHERE session_id = s.id AND shared) AS serial
FROM runs r JOIN sessions s ON s.id = r.session_id WHERE r.id = $1`;

type SubmittedRow = Pick<Submission, "runId" | "sessionId" | "request" | "keepsEvents" | "serial"> & {
  userId: string | null;
  servedBy: string | null;
  type: ComponentType;
  id: string;
};

/** A run as it was submitted, without its attachments' bytes, to make another like it. */
export async function submissionOf(sql: Sql, runId: string): Promise<Submission> {
  const [row] = await sql.query<SubmittedRow>(SUBMITTED, [runId]);
  if (!row) throw runNotFound(runId);
  const { type, id, userId, servedBy, ...rest } = row;
  const component = { type, id };
  return {
    ...rest,
    component,
    userId: userId ?? undefined,
    // A fork's copy of a child's run has no parent that would claim it.
    servedBy: servedBy === CHILD ? undefined : (servedBy ?? undefined),
    requireSession: true,
  };
}

/** The run that a steer becomes. It is on the same terms, and so still only plans unless a plan was approved. */
export function followUpOf(steered: Submission, plan: RunResult["plan"], steer: SteerBody): Submission {
  const { metadata, outputSchema, choices, scope } = steered.request;
  const request: RunRequest = {
    ...{ input: steer.message, attachments: steer.attachments, metadata, outputSchema },
    choices: plan?.approved ? { ...choices, mode: undefined } : choices,
    scope: steer.scope ?? scope,
    trace: steer.trace,
    steeredFrom: steered.runId,
  };
  return { ...steered, runId: steer.steerId, request };
}

// The first of them is the new run's own message. The others keep their numbers, and so the positions of their files.
const MOVE = `
WITH first AS (DELETE FROM steers WHERE run_id = $1 AND number = ($3::int[])[1] RETURNING number, fingerprint),
others AS (UPDATE steers SET run_id = $2 WHERE run_id = $1 AND number = ANY(($3::int[])[2:]) RETURNING number),
attached AS (
  UPDATE attachments SET run_id = $2,
    position = CASE WHEN position / ${POSITIONS_PER_STEER} = ($3::int[])[1] THEN position % ${POSITIONS_PER_STEER} ELSE position END
  WHERE run_id = $1 AND position / ${POSITIONS_PER_STEER} = ANY($3::int[])
)
UPDATE runs SET fingerprint = (SELECT fingerprint FROM first), steer_count = (SELECT coalesce(max(number), 0) FROM others)
WHERE id = $2`;

/** Makes a new run of the steers that an ending run has not read, and gives its id. `tx` holds the run's locks. */
export async function followUpUnread(tx: Sql, runId: string, result: RunResult): Promise<string | undefined> {
  const all = await readSteers(tx, runId);
  // A retry's copies are part of what it repeats, as its own message is.
  const unread = all.filter(({ steerId, isCopy }) => !isCopy && result.steersRead?.[steerId] === undefined);
  const [first] = unread;
  if (!first) return undefined;
  const next = followUpOf(await submissionOf(tx, runId), result.plan, first);
  // Or it would answer a correction with nothing to correct, and its commit would leave the draft behind.
  if (result.error) next.request.draftOf = runId;
  await submitAdmitted(tx, next);
  await tx.query(MOVE, [runId, first.steerId, unread.map(({ number }) => number)]);
  return first.steerId;
}
