import type { PostgresDb } from "../agents/postgres-db.js";
import { readRun, runNotFound } from "../queue/records.js";
import { firstPausedIn } from "../sessions/run-list.js";
import type { WireEvent } from "../wire/event-schemas.js";
import { wireEvent } from "../wire/events.js";
import { wireRun } from "../wire/run.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withDatabase } from "./database.js";
import { type AgentFlags, withAgentOn } from "./default-agents.js";
import { findServer, refuseNewServer } from "./running-server.js";
import { note } from "./terminal.js";
import { outageNotice } from "./waiting.js";

/**
 * Runs `work` with the agent of the server that `--url` names, or of one that is running on the database. Otherwise the
 * agent is in this process, and `ifLocal` is applied over the user's flags.
 */
export async function withAgentClient<Result>(
  flags: AgentClientFlags,
  work: (agent: AgentClient) => Promise<Result>,
  ifLocal: AgentFlags = {},
): Promise<Result> {
  const remote = () => import("./remote/agent.js");
  if (flags.url !== undefined) return work(await (await remote()).remoteAgent(flags));
  const outcome = await withDatabase(flags, async (db) => {
    const server = await findServer(db, flags);
    return server ? { server } : { result: await withLocalAgent(db, { ...flags, ...ifLocal }, work) };
  });
  if (!outcome.server) return outcome.result;
  const { agentId, url } = outcome.server;
  note(`Using the server at ${url}: its agent ${agentId}, with its own key, sandbox and approvals.`);
  return work(await (await remote()).remoteAgent({ ...flags, agent: agentId }, outcome.server));
}

async function withLocalAgent<Result>(
  db: PostgresDb,
  flags: AgentClientFlags,
  work: (agent: AgentClient) => Promise<Result>,
): Promise<Result> {
  const tell = outageNotice();
  (await db.queue()).outages.reportTo((_, failure) => tell(failure?.message));
  return withAgentOn(db, flags, ({ agent, scripted }) => {
    async function* onWire(start: () => ReturnType<typeof agent.stream>): AsyncGenerator<WireEvent> {
      await refuseNewServer(db, agent.id);
      for await (const event of start()) yield wireEvent(event, agent);
    }
    const metadata = scripted ? { scripted } : undefined;
    return work({
      id: agent.id,
      rollsBack: flags.sandbox !== "none",
      send: (message, inputs, sessionId, signal) =>
        onWire(() => agent.stream(message, { ...inputs, sessionId, signal, metadata })),
      answer: ({ run_id }, approvals, signal) => onWire(() => agent.continueStream(run_id, approvals, { signal })),
      cancel: async ({ run_id }) => wireRun(await agent.cancel(run_id), agent.name),
      async read({ run_id }) {
        const run = await agent.getRun(run_id);
        if (!run) throw runNotFound(run_id);
        return wireRun(run, agent.name);
      },
      async findPaused(sessionId) {
        const opened = await db.open();
        const runId = await firstPausedIn(opened, sessionId);
        const run = runId === undefined ? undefined : await readRun(opened, runId);
        return run && wireRun(run, agent.name);
      },
      async upload(sessionId, files, signal) {
        const run = await agent.session(sessionId).upload(files, { signal, requireSession: flags.requireSession });
        return wireRun(run, agent.name);
      },
    });
  });
}
