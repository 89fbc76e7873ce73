import type { CheckpointStore } from "../checkpoint/store.js";
import { checkDependencies, storeDependency } from "../computers/dependencies.js";
import { TurnholdError } from "../core/errors.js";
import type { HarnessKind } from "../harness/definitions.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { PostgresDb } from "./postgres-db.js";

/**
 * The engines and stores that a server's agents use. A factory or a registry names them beforehand: none of its agents
 * exists when a server starts, so nothing else would check these, or remove what an earlier process left in them.
 */
export interface Infrastructure {
  sandboxes: readonly Sandbox[];
  /** Undefined stands for Postgres. */
  checkpointStores: readonly (CheckpointStore | undefined)[];
}

/** What a server makes sure of before it takes a run. */
export async function checkInfrastructure(
  db: PostgresDb,
  { sandboxes, checkpointStores }: Infrastructure,
  harness?: HarnessKind,
): Promise<void> {
  const stores = checkpointStores.filter((store) => store !== undefined);
  const unshared = stores.find(({ shared }) => !shared);
  if (unshared && !db.isEmbedded) {
    throw new TurnholdError(
      "invalid_settings",
      `An agent keeps checkpoints in ${unshared.location}, which a replica on another host could not read. ` +
        "Remove the store to keep them in Postgres, or mark it shared: true if every replica sees it.",
    );
  }
  const providers = sandboxes.map(({ provider }) => provider);
  await checkDependencies(providers, stores, harness);
}

/** Begins the sweeps and the collection, without waiting for a first turn. */
export async function watchInfrastructure(
  db: PostgresDb,
  { sandboxes, checkpointStores }: Infrastructure,
): Promise<void> {
  const { maintenance } = await db.runtime();
  for (const store of checkpointStores) maintenance.watchStore(store);
  for (const store of checkpointStores) if (store) await maintenance.outages.declare(storeDependency(store));
  for (const { provider } of sandboxes) await maintenance.declareEngine(provider);
}
