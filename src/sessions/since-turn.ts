import type { ChangedFile } from "../core/history.js";
import type { Operation } from "../core/workspace.js";
import type { Sql } from "../db/sql.js";

/** The commits of session $1 from checkpoint $2 back to the first that is not `goesOn`, which by default is a turn. */
export const sinceTurn = (goesOn = "since.kind <> 'turn'"): string => `RECURSIVE since AS (
  SELECT *, 0 AS distance FROM commits WHERE id = $2 AND session_id = $1
  UNION ALL SELECT commits.*, distance + 1 FROM commits JOIN since ON commits.id = since.from_id AND ${goesOn}
)`;

// A draft that is kept is a turn from before the edits that it follows.
const WAS_NOT_TOLD = `CASE WHEN since.kind <> 'turn' THEN true
  ELSE (SELECT json_field(request, 'operation') IS NOT NULL FROM runs WHERE id = since.run_id) END`;

const CHANGES = `
WITH ${sinceTurn(WAS_NOT_TOLD)}
SELECT json_field(result, 'changedFiles') AS files, json_field(result, 'changedFileCount') AS count,
  CASE WHEN kind = 'edit' THEN json_field(request, 'operation') END AS operation
FROM (SELECT * FROM since WHERE kind IN ('edit', 'exec', 'upload') ORDER BY distance LIMIT $3) step
  JOIN runs ON runs.id = step.run_id
ORDER BY distance DESC`;

export interface OutsideChange {
  /** Null if they could not be listed. */
  files: ChangedFile[] | null;
  count: number | null;
  /** Of an edit, which the declaring of a service is too. */
  operation: Operation | null;
}

/** The latest edits, commands and uploads between a checkpoint and the last turn that led to it, the oldest first. */
export function changesSinceTurn(
  sql: Sql,
  sessionId: string,
  checkpointId: string,
  limit: number,
): Promise<OutsideChange[]> {
  return sql.query<OutsideChange>(CHANGES, [sessionId, checkpointId, limit]);
}
