import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { Database } from "../db/database.js";
import type { PostgresDb } from "../db/postgres-db.js";
import { hasCode, warn } from "../protocol/errors.js";
import { Periodic } from "../runs/periodic.js";
import { Queue } from "../runs/queue.js";
import type { Engine, Provider } from "../sandbox/provider.js";
import { type ComputerRecord, forgetComputer } from "./computer-records.js";
import type { Seat } from "./seat.js";
import { sweep } from "./sweep.js";
import { WarmPool } from "./warm-pool.js";

const SWEEP_SECONDS = 30;
const COLLECT_SECONDS = 60;
const DESTROY_TIMEOUT_MS = 30_000;

const fleets = new WeakMap<Database, Fleet>();

/** What the sandboxed agents of one replica share: the warm computers, and the upkeep of engines and stores. */
export class Fleet {
  readonly db: Database;
  readonly warm = new WarmPool((seat) => this.inBackground(this.vacate(seat)));
  readonly #upkeep = new Map<string, Periodic>();
  readonly #background = new Set<Promise<unknown>>();

  private constructor(db: Database) {
    this.db = db;
    // Any replica may delete a session, but only those on its computer's engine can remove that.
    db.subscribe((notice) => {
      if (notice === "deleted") for (const upkeep of this.#upkeep.values()) upkeep.soon();
    });
  }

  static async of(owner: PostgresDb): Promise<Fleet> {
    // The queue comes first, and so closes first: its last turns still add computers to the fleet.
    const { db } = await Queue.of(owner);
    const known = fleets.get(db);
    if (known) return known;
    const fleet = new Fleet(db);
    fleets.set(db, fleet);
    owner.onClose(() => fleet.#close());
    return fleet;
  }

  /** Sweeps the engine now and from time to time, unless another agent already has that going. */
  watchEngine(engine: Engine, provider: Provider): void {
    if (this.#upkeep.has(engine.id)) return;
    this.#upkeep.set(engine.id, new Periodic("sweep computers", SWEEP_SECONDS, () => sweep(this.db, provider)));
  }

  /** The same for the packs of a store. Gives its one collector. */
  watchStore(store: { location: string } | undefined, checkpoints: Checkpoints): Periodic {
    // By place, not by object: a factory may make a new store for each run.
    const key = `store ${store?.location ?? ""}`;
    const collector =
      this.#upkeep.get(key) ?? new Periodic("collect packs", COLLECT_SECONDS, (signal) => checkpoints.collect(signal));
    this.#upkeep.set(key, collector);
    return collector;
  }

  /** Destroys a computer, then its record. Never rejects: what fails here is left recorded, for a sweep. */
  async remove(record: ComputerRecord, destroy: (signal: AbortSignal) => Promise<void>): Promise<void> {
    try {
      await destroy(AbortSignal.timeout(DESTROY_TIMEOUT_MS));
      await forgetComputer(this.db, record);
    } catch (error) {
      if (!hasCode(error, "database_unavailable"))
        warn(`Could not remove computer ${record.id}; a sweep will try again`, error);
    }
  }

  /** Never rejects. */
  vacate({ computer, laneId }: Seat): Promise<void> {
    return this.remove({ id: computer.id, laneId }, (signal) => computer.destroy({ signal }));
  }

  /** For work that no turn should wait on, but that closing must. */
  inBackground(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work
      .catch((error: unknown) => hasCode(error, "database_unavailable") || warn("Could not tidy up computers", error))
      .then(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  async settled(): Promise<void> {
    while (this.#background.size > 0) await Promise.all(this.#background);
  }

  async #close(): Promise<void> {
    this.warm.clear();
    await Promise.all([...this.#upkeep.values()].map((upkeep) => upkeep.stop()));
    await this.settled();
  }
}
