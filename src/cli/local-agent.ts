import type { PostgresDb } from "../agents/postgres-db.js";
import { warn } from "../core/errors.js";
import type { RunEvent } from "../core/run.js";
import { readRun, runNotFound } from "../queue/records.js";
import { firstPausedIn } from "../sessions/run-list.js";
import type { WireEvent } from "../wire/event-schemas.js";
import { wireEvent } from "../wire/events.js";
import { wireRun } from "../wire/run.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withAgentOn } from "./default-agents.js";
import { onAbort, type TurnStop } from "./interrupt.js";
import { refuseNewServer } from "./running-server.js";
import { outageNotice } from "./waiting.js";

/** Runs `work` with an agent in this process. */
export async function withLocalAgent<Result>(
  db: PostgresDb,
  flags: AgentClientFlags,
  work: (agent: AgentClient) => Promise<Result>,
): Promise<Result> {
  const tell = outageNotice();
  const queue = await db.queue();
  queue.outages.reportTo((_, failure) => tell(failure?.message));
  return withAgentOn(db, flags, ({ agent, scripted }) => {
    /** `start` is given the signal that cancels. `hasWork`: the run did something before these events. */
    async function* follow(
      start: (signal: AbortSignal) => AsyncIterable<RunEvent>,
      stop: TurnStop,
      hasWork = false,
    ): AsyncGenerator<WireEvent> {
      await refuseNewServer(db, agent.id);
      // Only an event gives the id that an interrupt needs. A new run that has had none has nothing to keep.
      const unbegun = new AbortController();
      let release = onAbort(stop.interrupt, () => hasWork || unbegun.abort());
      let begun = false;
      try {
        for await (const event of start(AbortSignal.any([stop.cancel, unbegun.signal]))) {
          if (!begun) {
            release();
            release = onAbort(stop.interrupt, () =>
              queue.requestInterrupt(event.runId).catch((error: unknown) => warn("Could not interrupt the run", error)),
            );
          }
          begun = true;
          yield wireEvent(event, agent);
        }
      } finally {
        release();
      }
    }
    const metadata = scripted ? { scripted } : undefined;
    return work({
      id: agent.id,
      rollsBack: flags.sandbox !== "none",
      send: (message, inputs, sessionId, stop) =>
        follow((signal) => agent.stream(message, { ...inputs, sessionId, signal, metadata }), stop),
      answer: ({ run_id }, approvals, stop) =>
        follow((signal) => agent.continueStream(run_id, approvals, { signal }), stop, true),
      async *retry({ run_id, session_id }, maxTokens, stop) {
        // The agent was chosen for this session, and the lines that are printed name it.
        if ((await agent.getRun(run_id))?.sessionId !== session_id) throw runNotFound(run_id);
        yield* follow((signal) => agent.retryStream(run_id, { maxTokens, signal }), stop);
      },
      async endPaused({ run_id }, stop) {
        if (stop.cancel.aborted) return wireRun(await agent.cancel(run_id), agent.name);
        const release = onAbort(stop.cancel, () =>
          queue.requestCancel(run_id).catch((error: unknown) => warn("Could not cancel the run", error)),
        );
        return wireRun(await agent.interrupt(run_id).finally(release), agent.name);
      },
      session: async (sessionId) => (await import("./sessions/local.js")).openLocalSession(db, sessionId),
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
