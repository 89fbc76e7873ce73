import type { JobHead, JobStats } from "../core/job.js";
import type { RunStatus } from "../core/run.js";
import { type FoundRow, type RowReader, sizeSql, totalSize, weightSql } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { type RunRequest, SUBMITTED_RUN, withoutNulls } from "./records.js";

export interface Job extends JobHead {
  request: RunRequest;
}

const UPDATED_AT = "greatest(r.created_at, r.claimed_at, r.finished_at)";

const JOBS = `
SELECT r.id AS "runId", s.component_type AS "componentType", s.component_id AS "componentId", s.id AS "sessionId",
  s.user_id AS "userId", r.seq AS "sessionSeq", r.parent_run_id AS "parentRunId", r.request, r.status,
  r.attempt - r.handovers AS attempt,
  CASE WHEN r.status = 'PENDING' THEN l.ready_at END AS "availableAt", l.owner AS "lockedBy",
  CASE WHEN r.status = 'RUNNING' THEN r.claimed_at END AS "lockedAt", CASE WHEN r.status = 'ERROR' THEN json_field(r.result, 'error') END AS error,
  r.created_at AS "createdAt", ${UPDATED_AT} AS "updatedAt", r.finished_at AS "finishedAt"
FROM runs r JOIN sessions s ON s.id = r.session_id LEFT JOIN lanes l ON l.id = r.lane_id AND l.head_run_id = r.id
WHERE NOT r.expired AND ${SUBMITTED_RUN}`;

function jobOf(columns: Job): Job {
  const { idempotencyKey, requeuedFrom } = columns.request;
  return withoutNulls({ ...columns, idempotencyKey, requeuedFrom });
}

export async function findJob(sql: Sql, runId: string): Promise<Job | undefined> {
  const [row] = await sql.query<Job>(`${JOBS} AND r.id = $1`, [runId]);
  return row && jobOf(row);
}

const SORT_COLUMNS = {
  createdAt: "r.created_at",
  updatedAt: UPDATED_AT,
  finishedAt: "r.finished_at",
  status: "r.status",
  attempt: "r.attempt - r.handovers",
};

export interface JobQuery {
  statuses?: RunStatus[] | undefined;
  sortBy?: keyof typeof SORT_COLUMNS | undefined;
  order?: "asc" | "desc" | undefined;
  limit: number;
  offset: number;
}

/** Finds a page of jobs, for {@link jobReader} to read. */
export async function findJobs(sql: Sql, query: JobQuery): Promise<{ found: FoundRow[]; total: number }> {
  const statuses = query.statuses?.length ? query.statuses : undefined;
  const matching = `FROM runs r WHERE NOT expired AND ${SUBMITTED_RUN} AND ($1::text[] IS NULL OR r.status = ANY($1))`;
  const order = `${SORT_COLUMNS[query.sortBy ?? "createdAt"]} ${query.order === "asc" ? "ASC" : "DESC"}, r.id`;
  const page = `SELECT id, ${weightSql("request")} AS weight ${matching} ORDER BY ${order} LIMIT $2 OFFSET $3`;
  const [found, [count]] = await Promise.all([
    sql.query<FoundRow>(page, [statuses, query.limit, query.offset]),
    sql.query<{ total: number }>(`SELECT count(*) AS total ${matching}`, [statuses]),
  ]);
  return { found, total: count?.total ?? 0 };
}

export function jobReader(sql: Sql): RowReader<Job> {
  const text = `${JOBS} AND r.id = ANY($1::uuid[]) ORDER BY array_position($1, r.id)`;
  return {
    sizeOf: (ids) => totalSize(sql, `SELECT ${sizeSql("request")} AS size FROM runs WHERE id = ANY($1::uuid[])`, [ids]),
    read: async (ids) => (await sql.query<Job>(text, [ids])).map(jobOf),
  };
}

export async function jobStats(sql: Sql): Promise<JobStats> {
  const rows = await sql.query<{ status: RunStatus; count: number; age: number }>(
    `SELECT status, count(*), extract(epoch FROM now() - min(created_at))::float AS age
     FROM runs WHERE NOT expired AND ${SUBMITTED_RUN} GROUP BY status`,
  );
  return {
    counts: Object.fromEntries(rows.map(({ status, count }) => [status, count])),
    oldestQueuedAgeSeconds: rows.find(({ status }) => status === "PENDING")?.age,
  };
}

const EXPIRY_BATCH = 200;

// It skips what is locked rather than wait, so the lock order does not bind it.
const EXPIRE = `
WITH old AS (
  SELECT id, lane_id FROM runs WHERE NOT expired AND finished_at < now() - make_interval(secs => $1)
  ORDER BY finished_at LIMIT ${EXPIRY_BATCH} FOR NO KEY UPDATE SKIP LOCKED
), lane AS (
  DELETE FROM lanes WHERE id IN (SELECT id FROM lanes WHERE id IN (SELECT lane_id FROM old) AND shared IS NULL FOR UPDATE SKIP LOCKED)
), run AS (
  UPDATE runs r SET expired = true, idempotency = NULL, fingerprint = NULL FROM old WHERE r.id = old.id RETURNING r.id, keeps_events
), forgotten AS (DELETE FROM journal WHERE run_id IN (SELECT id FROM run) AND NOT is_step
), gone AS (DELETE FROM events WHERE run_id IN (SELECT id FROM run WHERE NOT keeps_events))
SELECT FROM run`;

/** Ends the retention of finished runs. The runs themselves stay, as their sessions' history. */
export async function expireJobs(sql: Sql, retentionSeconds: number, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && (await sql.query(EXPIRE, [retentionSeconds])).length === EXPIRY_BATCH);
}
