import type { PostgresDb } from "../agents/postgres-db.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import type { AgentFlags } from "./default-agents.js";
import { note } from "./terminal.js";

/**
 * Runs `work` with the agent of the server that `--url` names, or of one that is running on the database. Otherwise the
 * agent is in this process, and `ifLocal` is applied over the user's flags.
 */
export async function withAgentClient<Result>(
  flags: AgentClientFlags,
  work: (agent: AgentClient) => Promise<Result>,
  ifLocal: AgentFlags | ((db: PostgresDb) => Promise<AgentFlags>) = {},
): Promise<Result> {
  const remote = () => import("./remote/agent.js");
  if (flags.url !== undefined) return work(await (await remote()).remoteAgent(flags));
  // These take a fifth of a second to load, which a command with --url need not spend.
  const { withDatabase } = await import("./database.js");
  const { withLocalAgent } = await import("./local-agent.js");
  const { findServer } = await import("./running-server.js");
  const outcome = await withDatabase(flags, async (db) => {
    const server = await findServer(db, flags);
    if (server) return { server };
    const own = typeof ifLocal === "function" ? await ifLocal(db) : ifLocal;
    return { result: await withLocalAgent(db, { ...flags, ...own }, work) };
  });
  if (!outcome.server) return outcome.result;
  const { agentId, url } = outcome.server;
  note(`Using the server at ${url}: its agent ${agentId}, with its own key, sandbox and approvals.`);
  return work(await (await remote()).remoteAgent(flags, outcome.server));
}
