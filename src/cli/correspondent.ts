import type { Approval } from "../protocol/run.js";
import { type WireEvent, wireEvent } from "../protocol/wire/events.js";
import { type WireRun, wireRun } from "../protocol/wire/run.js";
import { listRuns, runNotFound } from "../runs/records.js";
import { withDatabase } from "./database.js";
import { type AgentFlags, withAgentOn } from "./default-agents.js";
import type { Inputs } from "./inputs.js";
import type { RemoteFlags } from "./remote/client.js";

export interface RunRef {
  run_id: string;
  session_id: string;
}

export interface Upload {
  path: string;
  content: File;
  extract?: boolean | undefined;
}

/** The agent that a command talks to, in this process or on a server. Aborting a signal cancels the run. */
export interface Correspondent {
  id: string;
  /** Whether a run that does not complete is known to leave nothing behind. */
  rollsBack: boolean;
  send(message: string, inputs: Inputs, sessionId: string | undefined, signal: AbortSignal): AsyncIterable<WireEvent>;
  answer(run: RunRef, approvals: Approval[], signal: AbortSignal): AsyncIterable<WireEvent>;
  cancel(run: RunRef): Promise<WireRun>;
  read(run: RunRef): Promise<WireRun>;
  findPaused(sessionId: string): Promise<WireRun | undefined>;
  upload(sessionId: string, files: Upload[], signal: AbortSignal): AsyncIterable<WireRun>;
}

export type CorrespondentFlags = AgentFlags & RemoteFlags;

export async function withCorrespondent<Result>(
  flags: CorrespondentFlags,
  work: (agent: Correspondent) => Promise<Result>,
): Promise<Result> {
  if (flags.url !== undefined) return work(await (await import("./remote/agent.js")).remoteAgent(flags));
  return withDatabase(flags, (db) =>
    withAgentOn(db, flags, ({ agent, scripted }) => {
      async function* onWire(events: ReturnType<typeof agent.stream>): AsyncGenerator<WireEvent> {
        for await (const event of events) yield wireEvent(event, agent);
      }
      const metadata = scripted ? { scripted } : undefined;
      return work({
        id: agent.id,
        rollsBack: flags.sandbox !== "none",
        send: (message, inputs, sessionId, signal) =>
          onWire(agent.stream(message, { ...inputs, sessionId, signal, metadata })),
        answer: ({ run_id }, approvals, signal) => onWire(agent.continueStream(run_id, approvals, { signal })),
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
