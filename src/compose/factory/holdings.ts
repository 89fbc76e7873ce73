import { Checkpoints } from "../../checkpoint/checkpoints.js";
import type { CheckpointStore } from "../../checkpoint/store.js";
import { checkDependencies } from "../../computers/dependencies.js";
import { Maintenance } from "../../computers/maintenance.js";
import { TurnholdError } from "../../core/errors.js";
import type { PostgresDb } from "../../db/postgres-db.js";
import type { Sandbox } from "../../sandbox/sandbox.js";

/**
 * What agents that are built for each request will use. No such agent exists when a server starts, so nothing else
 * would check these, or remove the computers and packs that an earlier process left in them.
 */
export interface Holdings {
  sandboxes: readonly Sandbox[];
  checkpointStores: readonly CheckpointStore[];
}

export async function checkHoldings(db: PostgresDb, { sandboxes, checkpointStores }: Holdings): Promise<void> {
  const unshared = checkpointStores.find(({ shared }) => !shared);
  if (unshared && !db.isEmbedded) {
    throw new TurnholdError(
      "invalid_settings",
      `A replica on another host could not read checkpoints in ${unshared.location}. ` +
        "Remove the store to keep them in Postgres, or mark it shared: true if every replica sees it.",
    );
  }
  await checkDependencies(
    sandboxes.map(({ provider }) => provider),
    checkpointStores,
  );
}

export async function watchHoldings(db: PostgresDb, { sandboxes, checkpointStores }: Holdings): Promise<void> {
  const fleet = await Maintenance.of(db);
  for (const store of [undefined, ...checkpointStores]) fleet.watchStore(store, new Checkpoints(fleet.db, { store }));
  for (const store of checkpointStores) await fleet.declareStore(store);
  for (const { provider } of sandboxes) await fleet.declareEngine(provider);
}
