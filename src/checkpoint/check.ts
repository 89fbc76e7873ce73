import { hasCode, TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { SegmentHold } from "./checkpoint.js";
import { TREE } from "./format/object.js";
import { type CheckpointRecord, findCheckpoint, select, verifyRecord } from "./load.js";
import { readOutputs } from "./output-holds.js";
import { type IndexedBlock, isUsed, objectsOf, PACK_HEADER, usedIn } from "./pack.js";
import type { PackName, PackStores } from "./pack-stores.js";
import {
  damagedCheckpoint,
  damagedPack,
  frameIn,
  openBlock,
  type ReadBlock,
  SEGMENT_COLUMNS,
  type Segment,
  type SegmentRow,
  type Selection,
  segmentOf,
} from "./segment-reader.js";

export interface CheckedCheckpoint {
  sessionId: string;
  checkpointId: string;
  /** If so, the session's next cold turn fails. */
  isRecoveryPoint: boolean;
}

/** A run whose outputs have outlived its checkpoint. */
export interface CheckedOutputs {
  sessionId: string;
  runId: string;
}

export type CheckProblem = (CheckedCheckpoint | CheckedOutputs) & { message: string };

export interface CheckReport {
  sessions: number;
  checkpoints: number;
  packs: number;
  /** The size of the packs that were read. */
  bytes: number;
  problems: CheckProblem[];
}

function asProblem(error: unknown): TurnholdError {
  const codes = [
    "checkpoint_corrupt",
    "checkpoint_store_failed",
    "native_state_missing",
    "schema_incompatible",
  ] as const;
  if (hasCode(error, ...codes)) return error;
  throw error;
}

/** Checks the checkpoints of a family, or of the families that began from one environment, and reads each pack once. */
export class FamilyCheck {
  readonly #sql: Sql;
  readonly #stores: PackStores;
  readonly #report: CheckReport;
  readonly #signal: AbortSignal;
  readonly #segments = new Map<string, Segment>();
  readonly #segmentsOfFamily = new Map<string, string[]>();
  readonly #unreadable = new Map<string, TurnholdError>();
  /** The frames of trees, which every checkpoint needs again; and what is wrong with any block. */
  readonly #blocks = new Map<IndexedBlock, Buffer | TurnholdError>();

  constructor(sql: Sql, stores: PackStores, report: CheckReport, signal: AbortSignal) {
    this.#sql = sql;
    this.#stores = stores;
    this.#report = report;
    this.#signal = signal;
  }

  async check(subject: CheckedCheckpoint): Promise<void> {
    const find = () => findCheckpoint(this.#sql, subject.sessionId, subject.checkpointId);
    const record = await find();
    if (!record) return;
    const problem = await this.#verify(record).catch(asProblem);
    // Retention may have dropped it meanwhile, and a collector its packs.
    if (problem && !(await find())) return;
    this.#report.checkpoints++;
    if (problem) this.#report.problems.push({ ...subject, message: problem.message });
  }

  async checkOutputs(subject: CheckedOutputs): Promise<void> {
    const problem = await this.#verifyOutputs(subject.runId).catch(asProblem);
    // Its session may have been deleted meanwhile.
    if (problem && (await readOutputs(this.#sql, subject.runId)).files.length > 0)
      this.#report.problems.push({ ...subject, message: problem.message });
  }

  /** Frees the memory that a family's own packs take, once its checkpoints are done. */
  forget(family: string): void {
    for (const id of this.#segmentsOfFamily.get(family) ?? []) {
      for (const block of this.#segments.get(id)?.blocks ?? []) this.#blocks.delete(block);
      this.#segments.delete(id);
    }
    this.#segmentsOfFamily.delete(family);
  }

  async #verifyOutputs(runId: string): Promise<undefined> {
    const { files, holds } = await readOutputs(this.#sql, runId);
    const missing = new Set(files.flatMap(({ extents }) => extents.flatMap(({ id }) => id ?? [])));
    for (const { segment, used } of (await this.#readHeld({ id: `of run ${runId}`, holds })).selections) {
      for (const { id, ordinal } of segment.blocks.flatMap(objectsOf)) if (isUsed(used, ordinal)) missing.delete(id);
    }
    if (missing.size > 0) throw damagedCheckpoint(`of run ${runId}`, "an object is in none of its segments");
  }

  async #verify(record: CheckpointRecord): Promise<undefined> {
    const { selections, trees } = await this.#readHeld(record);
    await verifyRecord(record, selections, trees);
  }

  /** Throws if a block that is held is damaged. */
  async #readHeld(record: {
    id: string;
    holds: SegmentHold[];
  }): Promise<{ selections: Selection[]; trees: ReadBlock[] }> {
    for (const { segmentId } of record.holds) {
      if (!this.#segments.has(segmentId) && !this.#unreadable.has(segmentId)) await this.#readPackOf(segmentId);
      if (this.#unreadable.has(segmentId)) throw this.#unreadable.get(segmentId);
    }
    const selections = select(record, this.#segments);
    const trees: ReadBlock[] = [];
    for (const selection of selections) {
      for (const block of selection.segment.blocks) {
        const frame = this.#blocks.get(block);
        if (!frame || !usedIn(block, selection.used).includes(true)) continue;
        if (frame instanceof TurnholdError) throw frame;
        trees.push({ selection, block, frame });
      }
    }
    return { selections, trees };
  }

  #neighboursOf(segmentId: string): Promise<(SegmentRow & { size: number; family: string })[]> {
    return this.#sql.query(
      `SELECT ${SEGMENT_COLUMNS}, size, family FROM segments JOIN packs ON packs.id = pack_id
       WHERE pack_id = (SELECT pack_id FROM segments WHERE id = $1)`,
      [segmentId],
    );
  }

  async #readPackOf(segmentId: string): Promise<void> {
    const rows = await this.#neighboursOf(segmentId);
    const [pack] = rows;
    if (!pack) return;
    const bytes = await this.#stores.get(pack, 0, pack.size, this.#signal).catch(asProblem);
    if (!bytes || bytes instanceof TurnholdError || bytes.length < pack.size) {
      const [now] = await this.#neighboursOf(segmentId);
      if (now?.packId !== pack.packId) return this.#readPackOf(segmentId);
    }
    this.#report.packs++;
    const ofFamily = this.#segmentsOfFamily.get(pack.family) ?? [];
    this.#segmentsOfFamily.set(pack.family, ofFamily.concat(rows.map(({ id }) => id)));
    for (const row of rows) {
      try {
        if (bytes instanceof TurnholdError) throw bytes;
        if (bytes && !PACK_HEADER.equals(bytes.subarray(0, PACK_HEADER.length))) throw damagedPack(pack, "is damaged");
        const segment = segmentOf(row);
        for (const block of segment.blocks) await this.#readBlock(pack, bytes, block);
        this.#segments.set(row.id, segment);
      } catch (error) {
        this.#unreadable.set(row.id, asProblem(error));
      }
    }
    if (!(bytes instanceof TurnholdError)) this.#report.bytes += bytes?.length ?? 0;
  }

  async #readBlock(pack: PackName, bytes: Buffer | undefined, block: IndexedBlock): Promise<void> {
    this.#signal.throwIfAborted();
    try {
      const frame = frameIn(bytes, 0, block, pack);
      await openBlock(pack, block, frame);
      if (block.kind === TREE) this.#blocks.set(block, Buffer.from(frame));
    } catch (error) {
      this.#blocks.set(block, asProblem(error));
    }
  }
}
