import { setImmediate } from "node:timers/promises";
import { TurnholdError } from "../core/errors.js";
import type { DeclaredServices } from "../core/service.js";
import type { Sql } from "../db/sql.js";
import type { Checkpoint, Conversation, SegmentHold } from "./checkpoint.js";
import { KNOWN_AREAS } from "./format/areas.js";
import { joinBlock, plainFrame } from "./format/frame.js";
import { ObjectGraph } from "./format/graph.js";
import { CHUNK, FormatError, isKnownFormat, TREE } from "./format/object.js";
import { endFrame, rootFrame, streamHeader } from "./format/stream.js";
import { isUsed, objectsOf, usedIn } from "./pack.js";
import {
  damagedCheckpoint,
  openBlock,
  type ReadBlock,
  type Segment,
  type SegmentReader,
  type Selection,
} from "./segment-reader.js";
import { Verifier } from "./verifier.js";

/** A checkpoint as Postgres has it, not yet verified. */
export interface CheckpointRecord {
  id: string;
  family: string;
  format: number;
  root: Buffer;
  conversation: Conversation | null;
  services?: DeclaredServices | null;
  holds: SegmentHold[];
}

export async function findCheckpoint(sql: Sql, sessionId: string, id: string): Promise<CheckpointRecord | undefined> {
  const rows = await sql.query<Omit<CheckpointRecord, "holds"> & SegmentHold>(
    `SELECT id, family, format, root, conversation, services, position, segment_id AS "segmentId", used, used_bytes AS "usedBytes"
     FROM checkpoints LEFT JOIN checkpoint_segments ON checkpoint_id = id
     WHERE id = $1 AND session_id = $2 ORDER BY position`,
    [id, sessionId],
  );
  return rows[0] && { ...rows[0], holds: rows.filter(({ segmentId }) => segmentId) };
}

export async function isKept(sql: Sql, id: string): Promise<boolean> {
  return (await sql.query("SELECT FROM checkpoints WHERE id = $1", [id])).length > 0;
}

export function requireKnownFormat({ id, format }: Pick<CheckpointRecord, "id" | "format">): void {
  if (isKnownFormat(format)) return;
  throw new TurnholdError("schema_incompatible", `Checkpoint ${id} is in format ${format}. Upgrade turnhold.`);
}

/** A computer that lacked an area would drop it from the session with its next capture. */
export function requireKnownAreas({ id, areas }: Checkpoint): void {
  const unknown = [...areas.keys()].find((area) => !KNOWN_AREAS.includes(area));
  if (unknown === undefined) return;
  const message = `Checkpoint ${id} holds "${unknown}", which this version cannot restore. Upgrade turnhold.`;
  throw new TurnholdError("schema_incompatible", message);
}

export function select(
  { id, holds }: Pick<Checkpoint, "id" | "holds">,
  segments: ReadonlyMap<string, Segment>,
): Selection[] {
  return holds.map(({ segmentId, used }) => {
    const segment = segments.get(segmentId);
    if (!segment) throw damagedCheckpoint(id, "it is no longer kept");
    return { segment, used };
  });
}

/** Reads every tree, and proves that every chunk is in some segment's index. It reads no file data. */
export async function verifyRecord(
  { id, family, format, root, conversation, services, holds }: CheckpointRecord,
  selections: Selection[],
  trees: AsyncIterable<ReadBlock> | Iterable<ReadBlock>,
): Promise<Checkpoint> {
  requireKnownFormat({ id, format });
  const positions = new Map(holds.map(({ segmentId, position }) => [segmentId, position]));
  const verifier = new Verifier(new ObjectGraph(), conversation ?? undefined);
  let work = 0;
  const breathe = async (steps: number): Promise<void> => {
    work += steps;
    if (work < 256 << 10) return;
    work = 0;
    await setImmediate();
  };
  try {
    for await (const { selection, block, frame } of trees) {
      const position = positions.get(selection.segment.id) ?? 0;
      for (const { id, object, ordinal } of await openBlock(selection.segment, block, frame, selection.used)) {
        verifier.addTree(id, object, { position, ordinal });
        await breathe(object.length);
      }
    }
    for (const { segment, used } of selections) {
      const position = positions.get(segment.id) ?? 0;
      for (const block of segment.blocks.filter(({ kind }) => kind === CHUNK)) {
        for (const { id, size, ordinal } of objectsOf(block)) {
          if (isUsed(used, ordinal)) verifier.addChunk(id, size, { position, ordinal });
        }
        await breathe(block.records.length);
      }
    }
    const segments = new Map(holds.map(({ position, segmentId }) => [position, segmentId]));
    return { id, family, services: services ?? undefined, ...verifier.finish(root.toString("latin1"), segments) };
  } catch (error) {
    throw error instanceof FormatError ? damagedCheckpoint(id, error.message) : error;
  }
}

/** A block with no object but the selected ones: the others may be deleted files, or a fork's. */
async function trimmed({ selection: { segment, used }, block, frame }: ReadBlock): Promise<Buffer> {
  if (!usedIn(block, used).includes(false)) return frame;
  const objects = await openBlock(segment, block, frame, used);
  return plainFrame(block.kind, joinBlock(objects.map(({ object }) => object)));
}

export async function* restoreStream(
  reader: SegmentReader,
  checkpoint: Checkpoint,
  signal: AbortSignal,
  onProgress?: (fraction: number) => void,
): AsyncGenerator<Uint8Array> {
  const selections = select(checkpoint, await reader.locate(checkpoint.holds.map(({ segmentId }) => segmentId)));
  yield streamHeader();
  for await (const block of reader.read(selections, TREE, signal)) yield await trimmed(block);
  yield rootFrame(checkpoint.root);
  const blocks =
    onProgress &&
    selections.flatMap(({ segment, used }) =>
      segment.blocks.filter((block) => block.kind === CHUNK && usedIn(block, used).includes(true)),
    );
  let sent = 0;
  for await (const block of reader.read(selections, CHUNK, signal)) {
    yield await trimmed(block);
    if (blocks) onProgress(Math.min(1, ++sent / blocks.length));
  }
  yield endFrame();
}

/** The most bytes and entries that any of a session's checkpoints has. */
export async function largestCheckpoint(sql: Sql, sessionId: string): Promise<{ bytes: number; entries: number }> {
  const text = "SELECT max(bytes) AS bytes, max(entries) AS entries FROM checkpoints WHERE session_id = $1";
  const [row] = await sql.query<{ bytes: number | null; entries: number | null }>(text, [sessionId]);
  return { bytes: row?.bytes ?? 0, entries: row?.entries ?? 0 };
}
