import { digest } from "../core/digest.js";
import { TurnholdError } from "../core/errors.js";
import { safeName } from "../core/file-name.js";
import { type AttachmentInfo, isFinal, type SteerReceipt } from "../core/run.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { attachSql, withJoined } from "./attachments.js";
import { lockRunById } from "./finish.js";
import { type ComponentKey, type RunRequest, runNotFound } from "./records.js";
import { POSITIONS_PER_STEER, type SteerBody } from "./steers.js";

export interface SteerSubmission {
  runId: string;
  component: ComponentKey;
  body: SteerBody;
  /** The bytes of `body.attachments`. */
  attachments: Uint8Array[];
  /** All that the caller sent besides the key. A retry must send the same. */
  sent: unknown;
  /** The component's runs read steers. */
  steerable: boolean;
  /** Makes the request of the run that it becomes, if it is too late, one that its sender could have submitted. */
  asOwnRun(request: RunRequest, steered: RunRequest): RunRequest;
}

/** A run is read with all of its steers, so there is an end to them. Later ones become runs, which the queue limits. */
const MAX_STEERS = 100;
const MAX_STEER_BYTES = 8 * 2 ** 20;

const EARLIER = `
SELECT run_id AS "runId", fingerprint = $2 AS same FROM steers WHERE id = $1 AND fingerprint IS NOT NULL
UNION ALL SELECT id, fingerprint IS NULL OR fingerprint = $2 FROM runs WHERE id = $1`;

const ROOM = `
SELECT json_field(request, 'attachments') AS own,
  (SELECT json_agg(json_field(body, 'attachments')) FROM steers WHERE run_id = $1) AS steered
FROM runs WHERE id = $1 AND json_field(request, 'operation') IS NULL AND steer_count < ${MAX_STEERS}
  AND (status <> 'RUNNING' OR steers_closed_in IS DISTINCT FROM attempt)
  AND (SELECT coalesce(sum(size), 0) FROM steers WHERE run_id = $1) < ${MAX_STEER_BYTES}`;

const STORE = `
WITH run AS (UPDATE runs SET steer_count = steer_count + 1 WHERE id = $1 RETURNING id, steer_count),
steer AS (INSERT INTO steers (run_id, number, id, fingerprint, body) SELECT id, steer_count, $2, $3, $4 FROM run),
${attachSql({ bytes: "$5", uploadId: "$6", sizes: "$7", firstPosition: `run.steer_count * ${POSITIONS_PER_STEER}` })}
SELECT pg_notify(current_schema(), 'steer ' || id) FROM run`;

/** The files that a locked run has, or undefined if it can take no further steer. */
async function roomIn(tx: Sql, runId: string): Promise<AttachmentInfo[] | undefined> {
  type Listed = AttachmentInfo[] | null;
  const [row] = await tx.query<{ own: Listed; steered: Listed[] | null }>(ROOM, [runId]);
  return row && [row.own, ...(row.steered ?? [])].flatMap((files) => files ?? []);
}

/**
 * Stores a message for an open run to read, or finds where an earlier try has put it. Undefined if it is too late.
 * The run's attempt closes it to steers under the same lock, so it either reads this one or has refused it.
 */
export function storeSteer(db: Database, submission: SteerSubmission): Promise<SteerReceipt | undefined> {
  const { runId, component, body, attachments, sent, steerable } = submission;
  const { steerId } = body;
  const fingerprint = digest([component, sent]);
  return withJoined(db, attachments, ({ bytes, uploadId }) =>
    db.transaction(async (tx) => {
      const run = await lockRunById(tx, runId);
      if (!run) throw runNotFound(runId);
      if (run.parentRunId)
        throw new TurnholdError("invalid_request", `Run ${runId} works for run ${run.parentRunId}. Steer that one.`);
      const receipt = { steerId, runId, sessionId: run.sessionId, steered: true };
      const [earlier] = await tx.query<{ runId: string; same: boolean }>(EARLIER, [steerId, fingerprint]);
      if (earlier?.same) return { ...receipt, runId: earlier.runId, steered: earlier.runId === runId };
      if (earlier) {
        const message = "This idempotency key was used for another message to this run. Use a new key.";
        throw new TurnholdError("idempotency_conflict", message);
      }
      const isOpen = steerable && !isFinal(run.status) && !run.cancelRequested && !run.interruptRequested;
      const present = isOpen && (await roomIn(tx, runId));
      if (!present) return undefined;
      const taken = new Set(present.map(({ name }) => name.toLowerCase()));
      const named = body.attachments?.map((file) => ({ ...file, name: safeName(file.name, file.name, taken) }));
      const stored = JSON.stringify({ ...body, attachments: named });
      const sizes = attachments.map(({ length }) => length);
      await tx.query(STORE, [runId, steerId, fingerprint, stored, bytes, uploadId, sizes]);
      return receipt;
    }),
  );
}
