import { type AgentRunner, runnerOf } from "./agent-runner.js";
import type { Service } from "./service.js";
import type { Claimed } from "./source.js";

const LAST_RUN = `
SELECT r.id AS "runId", r.request, r.served_by AS "servedBy", s.component_type AS type, s.component_id AS id,
  s.user_id AS "userId"
FROM runs r JOIN sessions s ON s.id = r.session_id WHERE s.id = $1 ORDER BY r.seq DESC LIMIT 1`;

interface LastRun extends Pick<Claimed, "runId" | "type" | "id"> {
  request: { scope?: unknown };
  servedBy: string | null;
  userId: string | null;
}

/**
 * The stored or factory-built component of a session's last run, built again, for a request that names only the
 * session. Undefined if none of this server's sources built it.
 */
export async function rebuiltRunner(service: Service, sessionId: string): Promise<AgentRunner | undefined> {
  const [last] = await (await service.db.open()).query<LastRun>(LAST_RUN, [sessionId]);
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
