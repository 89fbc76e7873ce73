import { type WireEvent, wireEvent } from "../protocol/wire/events.js";
import { wireRun } from "../protocol/wire/run.js";
import { listRuns, runNotFound } from "../runs/records.js";
import type { Correspondent, CorrespondentFlags } from "./correspondent.js";
import { withDatabase } from "./database.js";
import { withAgentOn } from "./default-agents.js";
import { refuseRivalServer } from "./rival-server.js";

/** Runs `work` with a server's agent if there is a `--url`, and otherwise with one in this process. */
export async function withCorrespondent<Result>(
  flags: CorrespondentFlags,
  work: (agent: Correspondent) => Promise<Result>,
): Promise<Result> {
  if (flags.url !== undefined) return work(await (await import("./remote/agent.js")).remoteAgent(flags));
  return withDatabase(flags, (db) =>
    withAgentOn(db, flags, ({ agent, scripted }) => {
      async function* onWire(start: () => ReturnType<typeof agent.stream>): AsyncGenerator<WireEvent> {
        // Again, since one may have started during a chat or a pause.
        await refuseRivalServer(db, agent.id);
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
          const [run] = await listRuns(await db.open(), { sessionId, status: "PAUSED" });
          return run && wireRun(run, agent.name);
        },
        async *upload(sessionId, files, signal) {
          yield wireRun(await agent.session(sessionId).upload(files, { signal }), agent.name);
        },
      });
    }),
  );
}
