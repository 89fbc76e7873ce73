import { runnerOf } from "../agents/component.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import type { Runner } from "../agents/runner.js";
import { submitSteer } from "../agents/steer.js";
import { warn } from "../core/errors.js";
import { isAtRest, type Run, type RunEvent, type RunStatus } from "../core/run.js";
import { HARNESSES } from "../harness/definitions.js";
import type { Queue } from "../queue/queue.js";
import { readRun, runNotFound } from "../queue/records.js";
import { findSession } from "../sessions/records.js";
import { findRunRange, runIdAt } from "../sessions/run-list.js";
import { wireEnvironment } from "../wire/environments.js";
import type { WireEvent } from "../wire/event-schemas.js";
import { wireEvent } from "../wire/events.js";
import { wireRun } from "../wire/run.js";
import { wireService } from "../wire/services.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withAgentOn } from "./default-agents.js";
import { onAbort, type TurnStop } from "./interrupt.js";
import { refuseNewServer } from "./running-server.js";
import { outageNotice } from "./waiting.js";

export async function findFirstRun(db: PostgresDb, sessionId: string, statuses: RunStatus[]): Promise<Run | undefined> {
  const sql = await db.open();
  const userId = (await findSession(sql, sessionId))?.userId;
  const { from } = await findRunRange(sql, { sessionId, userId, statuses }, { after: 0, limit: 1 });
  const runId = from === null ? undefined : await runIdAt(sql, sessionId, from);
  return runId === undefined ? undefined : readRun(sql, runId);
}

/**
 * Waits for a run that has been asked to stop, and settles it if nobody else does. Unlike the library's wait, it leaves
 * alone the run that unread messages become: a command that only stops a run has not been given the turn's flags.
 */
async function untilFinal(queue: Queue, executor: Runner, runId: string): Promise<Run> {
  const run = await queue.read(runId);
  if (isAtRest(run.status)) return run;
  const failed = new AbortController();
  const onUnsettled = (error: unknown): void => failed.abort(error);
  const withdraw = queue.worker.add({ runId, sessionId: run.sessionId, executor, onUnsettled });
  return queue.watch.wait(runId, failed.signal).finally(withdraw);
}

/** Runs `work` with an agent in this process. */
export async function withLocalAgent<Result>(
  db: PostgresDb,
  flags: AgentClientFlags,
  work: (agent: AgentClient) => Promise<Result>,
): Promise<Result> {
  const tell = outageNotice();
  const queue = await db.queue();
  queue.outages.reportTo((_, failure) => tell(failure?.message));
  return withAgentOn(db, flags, ({ agent, kind, scripted }) => {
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
    const cancelOn = (signal: AbortSignal, runId: string): (() => void) =>
      onAbort(signal, () =>
        queue.requestCancel(runId).catch((error: unknown) => warn("Could not cancel the run", error)),
      );
    const runner = runnerOf(agent);
    const metadata = scripted ? { scripted } : undefined;
    return work({
      id: agent.id,
      rollsBack: flags.sandbox !== "none",
      isServed: false,
      flags: { ...flags, requireApproval: flags.requireApproval ?? false },
      allowedChoices: async () => ({ effort: HARNESSES[kind].effort.levels }),
      send(message, { model, maxTokens: _, ...inputs }, sessionId, stop) {
        // The flags' model and limit are this agent's own, so that a retry can be given others.
        const options = { ...inputs, model: model === flags.model ? undefined : model, sessionId, metadata };
        return follow((signal) => agent.stream(message, { ...options, signal }), stop);
      },
      // Not `agent.steer`, which would let this agent take the session's runs.
      steer: ({ run_id }, message, files) => submitSteer(runner, run_id, message, { files }),
      follow: ({ run_id }, stop) =>
        follow(async function* (signal) {
          const release = cancelOn(signal, run_id);
          try {
            yield* agent.resume(run_id);
          } finally {
            release();
          }
        }, stop),
      answer: ({ run_id }, approvals, stop) =>
        follow((signal) => agent.continueStream(run_id, approvals, { signal }), stop, true),
      async *retry({ run_id, session_id }, maxTokens, stop) {
        // The agent was chosen for this session, and the lines that are printed name it.
        if ((await agent.getRun(run_id))?.sessionId !== session_id) throw runNotFound(run_id);
        yield* follow((signal) => agent.retryStream(run_id, { maxTokens, signal }), stop);
      },
      async end({ run_id }, cancel) {
        await (cancel.aborted ? queue.requestCancel(run_id) : queue.requestInterrupt(run_id));
        return wireRun(await untilFinal(queue, runner, run_id).finally(cancelOn(cancel, run_id)), agent.name);
      },
      session: async (sessionId) => (await import("./sessions/local.js")).openLocalSession(db, sessionId),
      terminal: async (sessionId, options) =>
        (await import("./local-terminal.js")).openLocalTerminal(db, runner, sessionId, options),
      async read({ run_id }) {
        const run = await agent.getRun(run_id);
        if (!run) throw runNotFound(run_id);
        return wireRun(run, agent.name);
      },
      async findFirst(sessionId, statuses) {
        const run = await findFirstRun(db, sessionId, statuses);
        return run && wireRun(run, agent.name);
      },
      async upload(sessionId, files, signal) {
        const run = await agent.session(sessionId).upload(files, { signal, requireSession: flags.requireSession });
        return wireRun(run, agent.name);
      },
      async git(sessionId, request, signal) {
        const session = agent.session(sessionId);
        const run = await (request.kind === "push"
          ? session.push({ branch: request.branch, message: request.message, signal })
          : session.sync({ ref: request.ref, keepConflicts: request.keepConflicts, signal }));
        return wireRun(run, agent.name);
      },
      services(sessionId) {
        const { services } = agent.session(sessionId);
        const { requireSession } = flags;
        return {
          outliveCommand: false,
          list: async () => (await services.list()).map(wireService),
          change: async (name, service, signal) =>
            wireRun(
              await (service
                ? services.set(name, service, { signal, requireSession })
                : services.remove(name, { signal })),
              agent.name,
            ),
          log: (name, options) => services.log(name, options),
        };
      },
      exec: (sessionId, { command, ...options }, stop) =>
        follow(
          (signal) =>
            agent.session(sessionId).execStream(command, { ...options, requireSession: flags.requireSession, signal }),
          stop,
        ),
      async prepare(source, onEvent, signal) {
        return wireEnvironment(
          await agent.prepare(source, { signal, onEvent: (event) => onEvent(wireEvent(event, agent)) }),
        );
      },
    });
  });
}
