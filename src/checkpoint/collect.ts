import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { StagedCheckpoint } from "./checkpoint.js";
import type { PackName, PackStores } from "./pack-stores.js";
import { CLAIM_INTERVAL, lockFamily, Repack, type Shelf } from "./repack.js";

export interface CollectReport {
  deletedPacks: number;
  /** Packs whose live objects were moved to new ones. They count as deleted too. */
  repackedPacks: number;
  /** Bytes deleted, less the bytes that repacking wrote. */
  freedBytes: number;
}

const attemptIsLive = (table: string): string =>
  `EXISTS (SELECT FROM live_attempts live WHERE live.run_id = ${table}.run_id AND live.attempt = ${table}.attempt)`;

const REVIEW_IS_DUE = `NOT ${attemptIsLive("pack_reviews")}
  AND (collector IS NULL OR claimed_until < now() OR replica_is_absent(collector))`;

/** One pass over the stores that this agent can reach. Every step commits, and may be repeated by anyone. */
export class Collection {
  readonly #db: Database;
  readonly #stores: PackStores;
  readonly #signal: AbortSignal;
  readonly #report: CollectReport = { deletedPacks: 0, repackedPacks: 0, freedBytes: 0 };
  /** Thrown at the end, so that one failing store or family does not keep the rest from being freed. */
  readonly #failures: unknown[] = [];

  constructor(db: Database, stores: PackStores, signal: AbortSignal) {
    this.#db = db;
    this.#stores = stores;
    this.#signal = signal;
  }

  async run(): Promise<CollectReport> {
    this.#signal.throwIfAborted();
    const shelves = await this.#db.query<Shelf>(
      `SELECT DISTINCT family, store FROM pack_reviews WHERE store = ANY ($1) AND ${REVIEW_IS_DUE}`,
      [this.#stores.locations],
    );
    for (const shelf of shelves) await this.#attempt(() => this.#review(shelf));
    for (const store of this.#stores.locations) await this.#attempt(() => this.#deleteDead(store));
    if (this.#failures.length > 0) throw this.#failures[0];
    return { ...this.#report, freedBytes: Math.max(0, this.#report.freedBytes) };
  }

  async #attempt(work: () => Promise<void>): Promise<void> {
    this.#signal.throwIfAborted();
    await work().catch((error: unknown) => this.#failures.push(error));
  }

  async #review(shelf: Shelf): Promise<void> {
    // The claim only saves duplicate work. Nothing below depends on being alone.
    const claimed = await this.#db.query<{ id: number }>(
      `UPDATE pack_reviews SET collector = $3, claimed_until = now() + ${CLAIM_INTERVAL} WHERE id = ANY (ARRAY(
         SELECT id FROM pack_reviews WHERE family = $1 AND store = $2 AND ${REVIEW_IS_DUE} FOR UPDATE SKIP LOCKED
       )) RETURNING id`,
      [shelf.family, shelf.store, this.#db.replicaId],
    );
    if (claimed.length === 0) return;
    const ids = claimed.map(({ id }) => id);
    const repack = new Repack(this.#db, this.#stores, shelf, this.#signal);
    try {
      await this.#markDead(shelf);
      await repack.run();
      if (repack.done.writtenBytes > 0) await this.#markDead(shelf);
      await this.#db.query("DELETE FROM pack_reviews WHERE id = ANY ($1)", [ids]);
    } catch (error) {
      await this.#db.query("UPDATE pack_reviews SET collector = NULL WHERE id = ANY ($1)", [ids]).catch(() => {});
      throw error;
    } finally {
      this.#report.repackedPacks += repack.done.packs;
      this.#report.freedBytes -= repack.done.writtenBytes;
    }
  }

  #markDead({ family, store }: Shelf): Promise<void> {
    return this.#db.transaction(async (tx) => {
      await lockFamily(tx, family);
      // One statement: a run ends and its checkpoint appears in one commit, so this sees one hold or the other.
      await tx.query(
        `DELETE FROM segments USING packs WHERE pack_id = packs.id AND family = $1 AND store = $2
           AND NOT EXISTS (SELECT FROM holds WHERE segment_id = segments.id)
           AND NOT ${attemptIsLive("packs")}`,
        [family, store],
      );
      // A pack becomes live together with its segments, and gains none afterwards.
      await tx.query(
        `UPDATE packs SET state = 'dead', due_at = now() WHERE family = $1 AND store = $2 AND state = 'live'
           AND NOT EXISTS (SELECT FROM segments WHERE pack_id = packs.id)`,
        [family, store],
      );
    });
  }

  async #deleteDead(store: string): Promise<void> {
    const due = await this.#db.query<PackName & { size: number; written: boolean; state: string }>(
      `SELECT id AS "packId", store, size, written, state FROM packs WHERE store = $1 AND due_at IS NOT NULL
         AND (due_at <= now() OR (state = 'repacking' AND replica_is_absent(collector)))`,
      [store],
    );
    for (const pack of due) {
      this.#signal.throwIfAborted();
      if (pack.state === "repacking" && !(await this.#abandon(pack.packId))) continue;
      await this.#stores.delete(pack, this.#signal);
      // `written` is as it was before the delete. If it was false, the bytes may land yet, from a writer that then
      // dies: so the row stays, and the delete is repeated at doubling intervals.
      const gone = await this.#db.query(
        pack.written
          ? "DELETE FROM packs WHERE id = $1 RETURNING 1"
          : "UPDATE packs SET due_at = now() + (now() - created_at) WHERE id = $1 AND NOT written",
        [pack.packId],
      );
      this.#report.deletedPacks += gone.length;
      this.#report.freedBytes += gone.length * pack.size;
    }
  }

  /** False if the repack has finished after all. */
  async #abandon(packId: string): Promise<boolean> {
    const rows = await this.#db.query(
      "UPDATE packs SET state = 'dead', due_at = now() WHERE id = $1 AND state = 'repacking' RETURNING 1",
      [packId],
    );
    return rows.length > 0;
  }
}

/**
 * With a savepoint's publication: its attempt no longer holds the packs that it has written for that. An hour of
 * savepoints would otherwise keep every version of every file until the turn ended. Its other captures stay held.
 */
export async function releasePacks(tx: Sql, { checkpoint, writer }: StagedCheckpoint): Promise<void> {
  await tx.query(
    `UPDATE packs SET run_id = NULL, attempt = NULL
     WHERE run_id = $1 AND id IN (SELECT pack_id FROM segments WHERE id = ANY ($2))`,
    [writer.runId, checkpoint.holds.map(({ segmentId }) => segmentId)],
  );
}
