import type { SegmentHold } from "../checkpoint/checkpoint.js";
import { decodeTree, type FileEntry } from "../checkpoint/format/tree.js";
import { outputHolds } from "../checkpoint/output-holds.js";
import { TurnholdError } from "../core/errors.js";
import type { OutputFile } from "../core/history.js";
import { asUuid } from "../core/ids.js";
import type { Sql } from "../db/sql.js";

const FILE = `path, media_type AS "mediaType", size AS "sizeBytes"`;

/** A session's outputs, or one run's, the oldest first. */
export function listOutputs(sql: Sql, sessionId: string, runId?: string): Promise<(OutputFile & { runId: string })[]> {
  return sql.query(
    `SELECT run_id AS "runId", ${FILE} FROM outputs JOIN runs ON id = run_id
     WHERE session_id = $1 AND ($2::text IS NULL OR id::text = $2) ORDER BY seq, position`,
    [sessionId, runId === undefined ? undefined : (asUuid(runId) ?? "")],
  );
}

export async function totalOutputBytes(sql: Sql, sessionId: string): Promise<number> {
  const [row] = await sql.query<{ bytes: number }>(
    "SELECT coalesce(sum(size), 0)::float AS bytes FROM outputs JOIN runs ON id = run_id WHERE session_id = $1",
    [sessionId],
  );
  return row?.bytes ?? 0;
}

export async function findOutput(
  sql: Sql,
  sessionId: string,
  runId: string,
  path: string,
): Promise<{ file: FileEntry; holds: SegmentHold[] }> {
  const [row] = await sql.query<{ entry: Buffer }>(
    "SELECT entry FROM outputs JOIN runs ON id = run_id WHERE session_id = $1 AND id = $2 AND path = $3",
    [sessionId, asUuid(runId), path],
  );
  if (!row) {
    const named = JSON.stringify(path.slice(0, 300));
    throw new TurnholdError("file_not_found", `That run has no output ${named}. Take a path from the run's outputs.`);
  }
  return { file: decodeTree(row.entry).entries[0] as FileEntry, holds: await outputHolds(sql, runId) };
}
