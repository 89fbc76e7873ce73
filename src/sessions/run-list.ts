import type { RunStatus } from "../core/run.js";
import { type FoundRow, weightSql } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { type ComponentKey, type RunRequest, SUBMITTED_RUN } from "../queue/records.js";
import { LISTED_RUN, RUN_COUNT } from "./records.js";

export interface RunFilter {
  sessionId: string;
  /** The session's owner, since a list is read long after that was checked, and a deleted session's id can be taken. */
  userId: string | undefined;
  statuses?: RunStatus[] | undefined;
  createdAfter?: Date | undefined;
  createdBefore?: Date | undefined;
  /** For a conversation, in which nobody said them. `total` still counts them. */
  withoutEdits?: boolean;
}

/** Which of the matching runs. With none of these, all of them. */
export interface RunPaging {
  /** The newest so many or, with `after` alone, the oldest. */
  limit?: number | undefined;
  /** Counts from 1 at that same end. With it, `limit` is 20 unless it is given. */
  page?: number | undefined;
  /** Cursors: a run's `sessionSeq`, which never changes. */
  before?: number | undefined;
  after?: number | undefined;
}

/** A page of a session's runs: the matching ones from one `sessionSeq` to another. An empty page has neither. */
export interface RunRange extends RunFilter {
  from: number | null;
  to: number | null;
  /** All that match, on any page. */
  total: number;
  hasOlder: boolean;
  hasNewer: boolean;
}

export const DEFAULT_RUNS_PER_PAGE = 20;

const matching = ({ withoutEdits }: RunFilter): string => `runs r WHERE session_id = $1
  AND ${withoutEdits ? SUBMITTED_RUN : LISTED_RUN} AND ($2::text[] IS NULL OR status = ANY($2))
  AND created_at BETWEEN coalesce($3, '-infinity'::timestamptz) AND coalesce($4, 'infinity'::timestamptz)
  AND (SELECT user_id FROM sessions WHERE id = $1) IS NOT DISTINCT FROM $5::text`;

function filterValues({ sessionId, userId, statuses, createdAfter, createdBefore }: RunFilter): unknown[] {
  return [sessionId, statuses?.length ? statuses : undefined, createdAfter, createdBefore, userId];
}

const rangeText = (runs: string, order: "ASC" | "DESC"): string => `
SELECT "from", "to",
  CASE WHEN num_nonnulls($2::text[], $3::timestamptz, $4::timestamptz) > 0 THEN (SELECT count(*) FROM ${runs})
    ELSE coalesce((SELECT ${RUN_COUNT} FROM sessions WHERE id = $1), 0) END AS total,
  EXISTS (SELECT FROM ${runs} AND seq < "from") AS "hasOlder", EXISTS (SELECT FROM ${runs} AND seq > "to") AS "hasNewer"
FROM (
  SELECT min(seq) AS "from", max(seq) AS "to"
  FROM (SELECT seq FROM ${runs} AND seq > $6 AND seq < $7 ORDER BY seq ${order} LIMIT $8 OFFSET $9) page
) range`;

export async function findRunRange(sql: Sql, filter: RunFilter, paging: RunPaging = {}): Promise<RunRange> {
  const { page, before, after, limit = page && DEFAULT_RUNS_PER_PAGE } = paging;
  const text = rangeText(matching(filter), after !== undefined && before === undefined ? "ASC" : "DESC");
  const bounds = [after ?? 0, before ?? Number.MAX_SAFE_INTEGER, limit, ((page ?? 1) - 1) * (limit ?? 0)];
  const [range] = await sql.query<RunRange>(text, [...filterValues(filter), ...bounds]);
  return { ...filter, ...(range as RunRange) };
}

const RUN_WEIGHT = `${weightSql("request", "result")} + (SELECT coalesce(sum(size), 0) FROM tool_calls WHERE run_id = r.id)`;

/** A team's or a workflow's run is read alone, since its children and steps come with it. */
const FOUND = `id, seq,
  CASE WHEN (SELECT component_type FROM sessions WHERE id = session_id) = 'agent' THEN ${RUN_WEIGHT} ELSE 'Infinity'::float END AS weight`;

const FOUND_AT_ONCE = 500;

/** The oldest first. `found` is the SQL of the columns `id`, `seq` and `weight`. */
export async function* runsInRange(
  sql: Sql,
  range: RunRange,
  found = FOUND,
): AsyncGenerator<FoundRow & { seq: number }> {
  const text = `SELECT ${found} FROM ${matching(range)} AND seq BETWEEN $6 AND $7 ORDER BY seq LIMIT ${FOUND_AT_ONCE}`;
  for (let { from } = range; from !== null; ) {
    const rows: (FoundRow & { seq: number })[] = await sql.query(text, [...filterValues(range), from, range.to]);
    yield* rows;
    const last = rows[FOUND_AT_ONCE - 1];
    from = last ? last.seq + 1 : null;
  }
}

/** The runs of a team's members or a workflow's steps, the oldest first. */
export function childrenOf(sql: Sql, runId: string): Promise<FoundRow[]> {
  return sql.query(`SELECT ${FOUND} FROM runs r WHERE parent_run_id = $1 ORDER BY created_at`, [runId]);
}

export async function runIdAt(sql: Sql, sessionId: string, seq: number): Promise<string | undefined> {
  const text = `SELECT id FROM runs WHERE session_id = $1 AND seq = $2 AND ${LISTED_RUN}`;
  return (await sql.query<{ id: string }>(text, [sessionId, seq]))[0]?.id;
}

const BELONGS = `
WITH RECURSIVE line AS (
  SELECT session_id, parent_run_id FROM runs WHERE id = $1
  UNION ALL SELECT r.session_id, r.parent_run_id FROM runs r JOIN line ON r.id = line.parent_run_id
) SELECT FROM line WHERE session_id = $2 LIMIT 1`;

/** Whether a run is one of the session's, or a member's or a step's that works for one of them, at any depth. */
export async function belongsToSession(sql: Sql, runId: string, sessionId: string): Promise<boolean> {
  return (await sql.query(BELONGS, [runId, sessionId])).length > 0;
}

const LAST_RUN = `
SELECT r.id AS "runId", r.request, r.served_by AS "servedBy", s.component_type AS type, s.component_id AS id,
  s.user_id AS "userId"
FROM runs r JOIN sessions s ON s.id = r.session_id WHERE s.id = $1 AND ${SUBMITTED_RUN} ORDER BY r.seq DESC LIMIT 1`;

interface LastRun extends ComponentKey {
  runId: string;
  request: RunRequest;
  servedBy: string | null;
  userId: string | null;
}

/** What a session's newest run was submitted to, and by whom. An edit was not submitted. */
export async function lastRunOf(sql: Sql, sessionId: string): Promise<LastRun | undefined> {
  return (await sql.query<LastRun>(LAST_RUN, [sessionId]))[0];
}
