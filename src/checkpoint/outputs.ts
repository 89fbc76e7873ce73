import type { Sql } from "../db/sql.js";
import type { OutputFile } from "../protocol/checkpoint/history.js";
import { decodeTree, encodeTree, type FileEntry } from "../protocol/checkpoint/tree.js";
import { hasCode, TurnholdError } from "../protocol/errors.js";
import { asUuid } from "../protocol/ids.js";
import { OUTPUTS_PATH } from "../protocol/layout.js";
import type { Checkpoint, Hold } from "./checkpoint.js";
import { mediaTypeOf } from "./files/media-type.js";
import { textOf } from "./files/names.js";
import { type Snapshot, sameContent, sameTime, sizeOf } from "./files/snapshot.js";
import { type Pair, walk } from "./files/walk.js";
import { holdsOf } from "./verifier.js";

export interface StagedOutputs {
  files: (OutputFile & { entry: Buffer })[];
  holds: Hold[];
}

export const MAX_OUTPUTS = 1000;
/** It has to fit in a URL, at three characters a byte. */
const MAX_PATH_BYTES = 1024;
/** Far more than a real workspace's files take, however large. */
const MAX_ENTRY_BYTES = 4 << 20;

/**
 * The files that were written under outputs/ between two snapshots, ignored or not, that fit in `roomBytes`. `after` is
 * that of `checkpoint`.
 */
export async function stageOutputs(
  before: Snapshot,
  after: Snapshot,
  { graph: { table }, holds }: Checkpoint,
  roomBytes: number,
): Promise<StagedOutputs & { complete: boolean; fitted: boolean; bytes: number }> {
  const files: StagedOutputs["files"] = [];
  const rows = new Set<number>();
  let [complete, fitted, entryBytes, bytes] = [true, true, 0, 0];
  // Folders that are too deep to go through must not cost the turn.
  async function* pairs(): AsyncGenerator<Pair> {
    try {
      yield* walk(before, after, { only: [OUTPUTS_PATH] });
    } catch (error) {
      if (!hasCode(error, "invalid_request")) throw error;
      complete = false;
    }
  }
  for await (const { path, before: old, after: file } of pairs()) {
    if (file?.type !== "file" || path === OUTPUTS_PATH || (sameContent(old, file) && sameTime(old, file))) continue;
    if (sizeOf(file) > roomBytes - bytes) {
      fitted = false;
      continue;
    }
    const entry = encodeTree({ partial: false, entries: [file] });
    entryBytes += entry.length;
    const isFull = files.length === MAX_OUTPUTS || entryBytes > MAX_ENTRY_BYTES;
    complete &&= !isFull && path.length <= MAX_PATH_BYTES;
    if (isFull) break;
    if (path.length > MAX_PATH_BYTES) continue;
    bytes += sizeOf(file);
    files.push({ path: textOf(path), mediaType: await mediaTypeOf(after, file), sizeBytes: sizeOf(file), entry });
    for (const { id } of file.extents) if (id) rows.add(table.find(id));
  }
  const segments = new Map(holds.map(({ position, segmentId }) => [position, segmentId]));
  return { files, holds: holdsOf(table, rows, segments), complete, fitted, bytes };
}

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

const HOLD = `position, segment_id AS "segmentId", used, used_bytes AS "usedBytes"`;

/** All of one run's outputs. Empty once the run has been deleted. */
export async function readOutputs(sql: Sql, runId: string): Promise<{ files: FileEntry[]; holds: Hold[] }> {
  const holds = await sql.query<Hold>(`SELECT ${HOLD} FROM output_segments WHERE run_id = $1`, [runId]);
  const rows = await sql.query<{ entry: Buffer }>("SELECT entry FROM outputs WHERE run_id = $1", [runId]);
  return { holds, files: rows.map(({ entry }) => decodeTree(entry).entries[0] as FileEntry) };
}

export async function findOutput(
  sql: Sql,
  sessionId: string,
  runId: string,
  path: string,
): Promise<{ file: FileEntry; holds: Hold[] }> {
  const [row] = await sql.query<{ entry: Buffer }>(
    "SELECT entry FROM outputs JOIN runs ON id = run_id WHERE session_id = $1 AND id = $2 AND path = $3",
    [sessionId, asUuid(runId), path],
  );
  if (!row) {
    const named = JSON.stringify(path.slice(0, 300));
    throw new TurnholdError("file_not_found", `That run has no output ${named}. Take a path from the run's outputs.`);
  }
  const holds = await sql.query<Hold>(`SELECT ${HOLD} FROM output_segments WHERE run_id = $1`, [runId]);
  return { file: decodeTree(row.entry).entries[0] as FileEntry, holds };
}

export async function readSigningKey(sql: Sql): Promise<Buffer> {
  const [row] = await sql.query<{ key: Buffer }>("SELECT key FROM signing_key");
  return (row as { key: Buffer }).key;
}
