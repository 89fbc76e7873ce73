import type { Sql } from "../db/sql.js";

const MAX_RUNS = 20;

const SINCE_TURN = `
WITH RECURSIVE since AS (
  SELECT *, 0 AS distance FROM commits WHERE id = $2 AND session_id = $1
  UNION ALL SELECT commits.*, distance + 1 FROM commits JOIN since ON commits.id = since.from_id AND since.kind <> 'turn'
)
SELECT run_id AS "runId", kind FROM since WHERE kind IN ('push', 'sync') ORDER BY distance LIMIT ${MAX_RUNS}`;

/** The latest pushes and syncs that lie between a checkpoint and the last turn that led to it, the oldest first. */
export async function gitRunsSinceTurn(
  sql: Sql,
  sessionId: string,
  checkpointId: string,
): Promise<{ runId: string; kind: "push" | "sync" }[]> {
  return (await sql.query<{ runId: string; kind: "push" | "sync" }>(SINCE_TURN, [sessionId, checkpointId])).reverse();
}
