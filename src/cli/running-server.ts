import { networkInterfaces } from "node:os";
import { isDeepStrictEqual } from "node:util";
import type { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import { runningServers, type ServerRecord } from "../db/presence.js";
import { HARNESS_KINDS } from "../harness/definitions.js";
import { findSession } from "../sessions/records.js";
import type { AgentClientFlags } from "./agent-client.js";
import { defaultKind } from "./default-agents.js";
import { AGENT_FLAGS, flagOf } from "./flags.js";
import { type FoundServer, isServer } from "./remote/client.js";

// A server takes any run of its agents, whoever submitted it. So a command cannot run such an agent's turn by itself,
// and can only go through that server or refuse.

type AgentFlag = (typeof AGENT_FLAGS)[number];

const OTHERWISE = "stop the server, or use another database with --data-dir";

/** Those that were given. The order of a repeated one does not matter. */
export function agentFlagsIn(flags: Partial<Record<AgentFlag, unknown>>): Record<string, unknown> {
  const given = AGENT_FLAGS.filter((name) => flags[name] !== undefined && flags[name] !== false);
  const comparable = (value: unknown): unknown => (Array.isArray(value) ? [...new Set(value)].sort() : value);
  const found = Object.fromEntries(given.map((name) => [flagOf(name), comparable(flags[name])]));
  // With no sandbox, an agent works in the folder that its process was started in.
  return flags.sandbox === "none" ? { ...found, "--sandbox": { none: process.cwd() } } : found;
}

function unmetFlags({ command }: ServerRecord, flags: AgentClientFlags): string[] {
  // An upload or a stop runs no turn, so only its computer could differ.
  const given = agentFlagsIn(flags.callsModel === false ? { sandbox: flags.sandbox, image: flags.image } : flags);
  return Object.keys(given).filter((flag) => !isDeepStrictEqual(given[flag], command?.flags[flag]));
}

/** A key is not sent across a network, in the clear, to an address that nobody named. */
function isOnThisMachine(url: string): boolean {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, "");
  const own = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return host.startsWith("127.") || own.some(({ address }) => address === host);
}

const isOwnKind = (agentId: string): boolean => HARNESS_KINDS.some((kind) => kind === agentId);

function refusal(agentId: string, remedy: string): TurnholdError {
  const cause = `A server on this database has the agent "${agentId}", and would run the turn with its own key, sandbox and approvals.`;
  return new TurnholdError("invalid_request", `${cause} ${remedy}`);
}

/** The agent that a command means, and the servers that could run it. With none, it runs in this process. */
function candidates(
  servers: ServerRecord[],
  named: string | undefined,
  flags: AgentClientFlags,
): [string, ServerRecord[]] {
  const having = (agentId: string): ServerRecord[] => servers.filter(({ agents }) => agents.includes(agentId));
  // A stored agent is in no server's record.
  if (named !== undefined)
    return [named, isOwnKind(named) || having(named).length > 0 ? having(named) : servers.filter(({ url }) => url)];
  const served = servers.find((server) => server.command?.defaultAgent && unmetFlags(server, flags).length === 0);
  const agentId = served?.command?.defaultAgent ?? defaultKind();
  return [agentId, having(agentId)];
}

/** The server to go through. Throws if one would take the turn, but cannot be reached or would not honour the flags. */
export async function findServer(
  owner: PostgresDb,
  flags: AgentClientFlags,
): Promise<(FoundServer & { agentId: string }) | undefined> {
  const db = await owner.open();
  const servers = await runningServers(db);
  if (servers.length === 0) return undefined;
  const session = flags.session === undefined ? undefined : await findSession(db, flags.session);
  const [agentId, able] = candidates(servers, flags.agent ?? session?.componentId, flags);
  if (able.length === 0) return undefined;
  // All of them: any may claim the run, whichever accepts it.
  const unmet = [...new Set(able.flatMap((server) => unmetFlags(server, flags)))].join(", ");
  if (unmet) throw refusal(agentId, `It would not honour ${unmet}. Leave that out, or ${OTHERWISE}.`);
  const begunFrom = session?.checkpointId === undefined ? undefined : session.workspace;
  for (const { url, needsToken } of able) {
    if (!url || !isOnThisMachine(url)) continue;
    const found = { url, needsToken, agentId, namespace: db.namespace, begunFrom };
    if (await isServer(found).catch(() => false)) return found;
  }
  const url = able.find((server) => server.url && !isOnThisMachine(server.url))?.url ?? "<its URL>";
  throw refusal(
    agentId,
    `It does not answer on a port of this machine. Go through it with --url ${url}, or ${OTHERWISE}.`,
  );
}

/** For a command that began with no server. One may have started since, during a chat or a pause. */
export async function refuseNewServer(owner: PostgresDb, agentId: string): Promise<void> {
  const servers = await runningServers(await owner.open());
  if (servers.some(({ agents }) => agents.includes(agentId)))
    throw refusal(agentId, "It has only just started. Run the command again to go through it.");
}
