import type { Duplex } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import { noSuchService, type ServiceStatus } from "../core/service.js";
import type { Database } from "../db/database.js";
import { runningServers } from "../db/presence.js";
import { readStatuses } from "../sandbox/service-streams.js";

/** @internal Throws unless a preview could lead to this service. */
export function requireServiceWithPort(services: ServiceStatus[], name: string): void {
  const service = services.find((each) => each.name === name);
  if (!service) throw noSuchService(name, Object.fromEntries(services.map((each) => [each.name, each])));
  if (service.port !== undefined) return;
  const message = `The service "${name}" has no port, so nothing can be shown of it. Declare it with the port that it listens on.`;
  throw new TurnholdError("invalid_request", message);
}

/** @internal Where a running server takes previews. One that lists the agent is sure to be able to restore its computer. */
export async function findPreviewBase(db: Database, agentId: string | undefined): Promise<string> {
  const servers = await runningServers(db);
  const able = servers.filter(({ previewBase }) => previewBase);
  const base = (able.find(({ agents }) => agents.includes(agentId ?? "")) ?? able[0])?.previewBase;
  if (base) return base;
  throw new TurnholdError(
    "invalid_settings",
    servers.length === 0
      ? "A preview is served by an AgentServer, and none is running on this database. Start one: await server.listen(), or turnhold serve."
      : 'The server has no port of its own, so its address is not known. Give it a previewDomain with a scheme, such as "http://localhost:3000".',
  );
}

/** @internal The port that a computer runs a service on, from a stream of the type `status`. */
export async function portOfService(status: Duplex, name: string, signal: AbortSignal): Promise<number | undefined> {
  return (await readStatuses(status, signal)).find((service) => service.name === name)?.port;
}
