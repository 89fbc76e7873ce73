import type { Steer } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { RunRequest } from "./records.js";

/** `steers.body`. `scope` and `trace` are the sender's, for the run that it may become. */
export type SteerBody = Omit<Steer, "afterCalls"> & Pick<RunRequest, "scope" | "trace">;

export interface StoredSteer extends SteerBody {
  number: number;
  /** Its files are the run's attachments from this position on. */
  firstPosition: number;
  /** It was sent to an earlier run, which this one repeats. */
  isCopy: boolean;
}

/** More than a message may have attachments. It is part of the stored format. */
export const POSITIONS_PER_STEER = 1000;

/** A run's steers with a number above `after`, in their order. */
export async function readSteers(sql: Sql, runId: string, after = 0): Promise<StoredSteer[]> {
  const text = `SELECT number, body, fingerprint IS NULL AS "isCopy" FROM steers WHERE run_id = $1 AND number > $2 ORDER BY number`;
  const rows = await sql.query<{ number: number; body: SteerBody; isCopy: boolean }>(text, [runId, after]);
  return rows.map(({ body, ...row }) => ({ ...body, ...row, firstPosition: row.number * POSITIONS_PER_STEER }));
}

const COPY = `
WITH copy AS (
  INSERT INTO steers (run_id, number, id, body) SELECT $2, number, id, body FROM steers WHERE run_id = $1
  RETURNING number
), attached AS (
  INSERT INTO attachments (run_id, position, bytes)
  SELECT $2, position, bytes FROM attachments WHERE run_id = $1 AND position >= ${POSITIONS_PER_STEER}
)
UPDATE runs SET steer_count = (SELECT coalesce(max(number), 0) FROM copy) WHERE id = $2`;

/** Gives a run that `tx` has just stored the steers of another. */
export async function copySteers(tx: Sql, fromRunId: string, toRunId: string): Promise<void> {
  await tx.query(COPY, [fromRunId, toRunId]);
}
