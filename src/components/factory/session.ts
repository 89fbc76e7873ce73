import { lastRunOf } from "../../runs/last-run.js";
import { type Runner, runnerOf } from "../runner.js";
import type { Service } from "../service.js";

/**
 * The stored or factory-built component of a session's last run, built again, for a request that names only the
 * session. Undefined if none of this server's sources built it.
 */
export async function rebuiltRunner(service: Service, sessionId: string): Promise<Runner | undefined> {
  const last = await lastRunOf(await service.db.open(), sessionId);
  if (!last?.servedBy) return undefined;
  const { runId, type, id, servedBy, userId, request } = last;
  const source = service.catalog.sources.find((it) => it.servedBy.includes(servedBy));
  if (!source) return undefined;
  const { scope } = request;
  const { signal } = new AbortController();
  const runner = runnerOf(
    await source.resolve({ type, id, scope, runId, sessionId, userId: userId ?? undefined, signal }),
  );
  runner.share(service.db);
  return runner.as(id, { servedBy, scope });
}
