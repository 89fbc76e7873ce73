import { Checkpoints } from "../checkpoint/checkpoints.js";
import type { CheckpointStore } from "../checkpoint/store.js";
import { hasCode, TransientError, type TurnholdError, warn } from "../core/errors.js";
import { Periodic } from "../core/periodic.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Database } from "../db/database.js";
import type { Outages } from "../queue/outages.js";
import type { Engine, Provider } from "../sandbox/provider.js";
import { ComputerAccess } from "./access.js";
import { AwakePool } from "./awake-pool.js";
import { engineDependency, storeDependency } from "./dependencies.js";
import { ENDINGS } from "./endings.js";
import {
  type ComputerRecord,
  forgetComputer,
  retireOrphans,
  unrecorded,
  type WarmTerms,
  warmMemory,
} from "./records.js";
import type { SessionComputer } from "./session-computer.js";
import { WarmPool } from "./warm-pool.js";

const SWEEP_SECONDS = 30;
const COLLECT_SECONDS = 60;
const DESTROY_TIMEOUT_MS = 30_000;

/** An outage is reported once, by whoever finds it. What it has left undone is made up for afterwards. */
const isOutage = (error: unknown): boolean => error instanceof TransientError || hasCode(error, "database_unavailable");

/** What the sandboxed agents of one replica share: the awake and warm computers, and the upkeep of engines and stores. */
export class Maintenance {
  readonly db: Database;
  readonly outages: Outages;
  readonly warm = new WarmPool((computer) => this.inBackground(this.destroy(computer, ENDINGS.idle())));
  readonly awake: AwakePool;
  readonly access: ComputerAccess;
  readonly settings: QueueSettings;
  readonly #upkeep = new Map<string, Periodic>();
  readonly #background = new Set<Promise<unknown>>();
  /** By dependency: a server's engines that were down when it started. */
  readonly #unreached = new Map<string, Provider>();

  constructor(db: Database, outages: Outages, settings: QueueSettings) {
    this.db = db;
    this.outages = outages;
    this.settings = settings;
    this.awake = new AwakePool(db, settings, {
      frozen: (sessionId) => this.warm.peek(sessionId),
      takeFrozen: (sessionId) => this.warm.take(sessionId),
      keepFrozen: (computer, terms) => this.keepFrozen(computer, terms),
      destroy: (computer, why) => this.destroy(computer, why),
      inBackground: (work) => this.inBackground(work),
    });
    this.access = new ComputerAccess(db, this.awake, this.warm);
    outages.subscribe(({ key }, failure) => {
      if (failure) return;
      for (const upkeep of this.#upkeep.values()) upkeep.soon();
      const provider = this.#unreached.get(key);
      if (provider) this.inBackground(this.declareEngine(provider));
    });
    // Any replica may delete a session, but only those on its computer's engine can remove that.
    db.subscribe((notice) => {
      if (notice === "deleted") for (const upkeep of this.#upkeep.values()) upkeep.soon();
    });
  }

  /** For an engine that a server is configured with. It counts for readiness, and is swept once it can be reached. */
  async declareEngine(provider: Provider): Promise<void> {
    const dependency = engineDependency(provider);
    await this.outages.declare(dependency);
    this.#unreached.set(dependency.key, provider);
    if (this.outages.among([dependency])) return;
    this.watchEngine(await provider.engine(), provider);
    this.#unreached.delete(dependency.key);
  }

  /** Sweeps the engine now and from time to time, unless another agent already has that going. */
  watchEngine(engine: Engine, provider: Provider): void {
    if (this.#upkeep.has(engine.id)) return;
    const round = (): Promise<unknown> =>
      this.sweep(provider).catch((error: unknown) => isOutage(error) || Promise.reject(error));
    this.#upkeep.set(engine.id, new Periodic("sweep computers", SWEEP_SECONDS, round));
  }

  sweep(provider: Provider): Promise<number> {
    return this.outages.unlessDown(engineDependency(provider), () => sweep(this.db, provider));
  }

  /** The same for the packs of a store, or of Postgres. Gives its one collector. */
  watchStore(store: CheckpointStore | undefined): Periodic {
    // By place, not by object: a factory may make a new store for each run.
    const key = `store ${store?.location ?? ""}`;
    const round = async (signal: AbortSignal): Promise<unknown> =>
      this.outages.among(store && [storeDependency(store)]) ?? new Checkpoints(this.db, { store }).collect(signal);
    const collector = this.#upkeep.get(key) ?? new Periodic("collect packs", COLLECT_SECONDS, round);
    this.#upkeep.set(key, collector);
    return collector;
  }

  /** Destroys a computer, then its record. Never rejects: what fails here is left recorded, for a sweep. */
  async remove(
    record: ComputerRecord,
    provider: Provider,
    destroy: (signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    try {
      // Begun even during an outage, since it also closes the stream, which ends a guest that is still running.
      const destroying = destroy(AbortSignal.timeout(DESTROY_TIMEOUT_MS));
      destroying.catch(() => {});
      await this.outages.unlessDown(engineDependency(provider), () => destroying);
      await forgetComputer(this.db, record);
    } catch (error) {
      if (!isOutage(error)) warn(`Could not remove computer ${record.id}; a sweep will try again`, error);
    }
  }

  /** For a computer that is frozen, and recorded as warm. */
  keepFrozen(computer: SessionComputer, { seconds, memoryBytes }: WarmTerms): void {
    const limits = computer.betweenRuns.warm;
    this.warm.add(computer, memoryBytes, { ...limits, warmSeconds: seconds });
    const trim = (held: number): void => this.warm.trim(computer, limits.maxWarmComputers, held);
    this.inBackground(warmMemory(this.db, computer.engine.id).then(trim));
  }

  /** `why` is for those who have a stream to it. Never rejects. */
  destroy({ handle, laneId, provider, streams }: SessionComputer, why: TurnholdError): Promise<void> {
    streams.end(why);
    return this.remove({ id: handle.id, laneId }, provider, (signal) => handle.destroy({ signal }));
  }

  /** For work that no turn should wait on, but that closing must. */
  inBackground(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work
      .catch((error: unknown) => isOutage(error) || warn("Could not tidy up computers", error))
      .then(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  async settled(): Promise<void> {
    while (this.#background.size > 0) await Promise.all(this.#background);
  }

  async close(): Promise<void> {
    await this.awake.close();
    this.warm.clear();
    await this.access.close();
    await Promise.all([...this.#upkeep.values()].map((upkeep) => upkeep.stop()));
    await this.settled();
  }
}

/**
 * Removes the computers on one engine that have outlived their purpose, whoever made them, and says how many.
 * A frozen guest cannot notice that its owner has died, so somebody else has to.
 */
export async function sweep(db: Database, provider: Provider): Promise<number> {
  const engine = await provider.engine();
  // Listed before the records are read. A computer is recorded before it is created, so one without a row is no newcomer.
  // Where the engine cannot list, that order is also why the rows are enough.
  const listed = await provider.list?.(db.namespace);
  const ids = listed?.map(({ id }) => id) ?? [];
  const stopped = listed?.filter(({ state }) => state === "stopped").map(({ id }) => id) ?? [];
  const retired = await retireOrphans(db, engine.id, stopped, listed && ids);
  const strays = await unrecorded(db, ids);
  const removals = await Promise.allSettled([
    ...retired.map((record) => provider.destroy(record.id).then(() => forgetComputer(db, record))),
    ...strays.map((id) => provider.destroy(id)),
  ]);
  for (const removal of removals) if (removal.status === "rejected") throw removal.reason;
  const removed = new Set([...retired.map(({ id }) => id), ...strays]);
  return [...removed].filter((id) => !listed || ids.includes(id)).length;
}
