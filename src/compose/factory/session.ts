import { runnerOf } from "../../agents/component.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import type { Runner } from "../../agents/runner.js";
import { lastRunOf } from "../../sessions/run-list.js";
import type { Catalog } from "../catalog.js";
import { FactorySource } from "./source.js";

/**
 * The stored or factory-built component of a session's last run, built again, for a request that names only the
 * session. Undefined if none of this server's sources built it.
 */
export async function rebuiltRunner(
  service: { db: PostgresDb; catalog: Catalog },
  sessionId: string,
): Promise<Runner | undefined> {
  const last = await lastRunOf(await service.db.open(), sessionId);
  if (!last?.servedBy) return undefined;
  const { runId, type, id, servedBy } = last;
  const source = service.catalog.sources.find((it) => it.servedBy.includes(servedBy));
  if (!source) return undefined;
  const earlier = { sessionId, userId: last.userId ?? undefined, scope: last.request.scope };
  const scope = source instanceof FactorySource ? await source.currentScope(earlier) : earlier.scope;
  const { signal } = new AbortController();
  const runner = runnerOf(await source.resolve({ ...earlier, type, id, scope, runId, signal }));
  runner.share(service.db);
  return runner.as(id, { servedBy, scope });
}
