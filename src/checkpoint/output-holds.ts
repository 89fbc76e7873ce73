import type { OutputFile } from "../core/history.js";
import type { Sql } from "../db/sql.js";
import type { SegmentHold } from "./checkpoint.js";
import { decodeTree, type FileEntry } from "./format/tree.js";

export interface StagedOutputs {
  files: (OutputFile & { entry: Buffer })[];
  holds: SegmentHold[];
}

export function outputHolds(sql: Sql, runId: string): Promise<SegmentHold[]> {
  const columns = `position, segment_id AS "segmentId", used, used_bytes AS "usedBytes"`;
  return sql.query<SegmentHold>(`SELECT ${columns} FROM output_segments WHERE run_id = $1`, [runId]);
}

/** All of one run's outputs. Empty once the run has been deleted. */
export async function readOutputs(sql: Sql, runId: string): Promise<{ files: FileEntry[]; holds: SegmentHold[] }> {
  const holds = await outputHolds(sql, runId);
  const rows = await sql.query<{ entry: Buffer }>("SELECT entry FROM outputs WHERE run_id = $1", [runId]);
  return { holds, files: rows.map(({ entry }) => decodeTree(entry).entries[0] as FileEntry) };
}
