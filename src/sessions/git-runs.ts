import type { Sql } from "../db/sql.js";
import { sinceTurn } from "./since-turn.js";

const MAX_RUNS = 20;

const SINCE_TURN = `
WITH ${sinceTurn()}
SELECT run_id AS "runId", kind FROM since WHERE kind IN ('push', 'sync') ORDER BY distance LIMIT ${MAX_RUNS}`;

/** The latest pushes and syncs that lie between a checkpoint and the last turn that led to it, the oldest first. */
export async function gitRunsSinceTurn(
  sql: Sql,
  sessionId: string,
  checkpointId: string,
): Promise<{ runId: string; kind: "push" | "sync" }[]> {
  return (await sql.query<{ runId: string; kind: "push" | "sync" }>(SINCE_TURN, [sessionId, checkpointId])).reverse();
}

// A fork has copies only of the runs that led to it, but shares its files with all that its parent did.
const PAST = `
WITH RECURSIVE own AS (
  SELECT id, forked_from ->> 'sessionId' AS parent_id FROM sessions WHERE id = $1
  UNION SELECT parent.id, parent.forked_from ->> 'sessionId' FROM own JOIN sessions parent ON parent.id = own.parent_id
)
SELECT kind, ref, json_field(outcome, 'commit') AS commit
FROM (
  SELECT created_at, result, json_field(request, 'operation') AS operation FROM runs
  WHERE session_id IN (SELECT id FROM own) AND (status <> 'COMPLETED' OR id IN (
    SELECT run_id FROM commits WHERE session_id IN (SELECT id FROM own) AND kind IN ('push', 'sync')))
  OFFSET 0
) run, btrim(json_field(operation, 'kind')::text, '"') kind, json_field(result, kind) outcome,
  coalesce(json_field(operation, 'branch'), json_field(outcome, 'ref')) ref
WHERE kind IN ('push', 'sync') AND ref IS NOT NULL ORDER BY created_at DESC`;

export interface PastGitRun {
  kind: "push" | "sync";
  /** A push's branch, or a sync's ref as it was given. */
  ref: string;
  /** What the ref then had. Null for a push that has not completed, which may still have reached the server. */
  commit: string | null;
}

/** The pushes and syncs of a session and of those that it was forked from, the newest first. No rewind takes one away. */
export function pastGitRuns(sql: Sql, sessionId: string): Promise<PastGitRun[]> {
  return sql.query<PastGitRun>(PAST, [sessionId]);
}
