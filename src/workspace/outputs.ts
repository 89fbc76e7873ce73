import type { Checkpoint } from "../checkpoint/checkpoint.js";
import { encodeTree } from "../checkpoint/format/tree.js";
import type { StagedOutputs } from "../checkpoint/output-holds.js";
import { holdsOf } from "../checkpoint/verifier.js";
import { hasCode } from "../core/errors.js";
import { OUTPUTS_PATH } from "../core/layout.js";
import { mediaTypeOf } from "./browse/media-type.js";
import { textOf } from "./browse/names.js";
import { type Snapshot, sameContent, sameTime, sizeOf } from "./browse/snapshot.js";
import { type Pair, walk } from "./diff/walk.js";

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
