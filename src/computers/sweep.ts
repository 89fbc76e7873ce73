import type { Database } from "../db/database.js";
import type { Provider } from "../sandbox/provider.js";
import { forgetComputer, retireOrphans, unrecorded } from "./records.js";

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
  const retired = await retireOrphans(db, engine.id, stopped);
  const strays = await unrecorded(db, ids);
  const removals = await Promise.allSettled([
    ...retired.map((record) => provider.destroy(record.id).then(() => forgetComputer(db, record))),
    ...strays.map((id) => provider.destroy(id)),
  ]);
  for (const removal of removals) if (removal.status === "rejected") throw removal.reason;
  const removed = new Set([...retired.map(({ id }) => id), ...strays]);
  return [...removed].filter((id) => !listed || ids.includes(id)).length;
}
