import { dropEnvironments, environmentNotFound, listEnvironments } from "../../sessions/environments.js";
import { wireEnvironment } from "../../wire/environments.js";
import { type DatabaseFlags, withExistingDatabase } from "../database.js";
import { freePacks, storedCheckpoints } from "../stored-checkpoints.js";
import type { EnvironmentSource } from "./source.js";

export function withLocalEnvironments(
  flags: DatabaseFlags,
  work: (source: EnvironmentSource) => Promise<void>,
): Promise<void> {
  return withExistingDatabase(flags, async (owner) => {
    const db = await owner.open();
    await work({
      async list({ agent: agentId, limit, page = 1 }) {
        const { environments } = await listEnvironments(db, { agentId }, { limit, offset: (page - 1) * limit });
        return environments.map(wireEnvironment);
      },
      async drop(environmentId) {
        if ((await dropEnvironments(db, { environmentId })) === 0) throw environmentNotFound(environmentId);
        await freePacks(storedCheckpoints(db), "environment");
      },
    });
  });
}
