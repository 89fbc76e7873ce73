import type { TurnholdClient } from "../../client/index.js";
import type { AgentInfo, RunRef } from "../../client/types.js";
import { TurnholdError, warn } from "../../core/errors.js";
import type { WireEvent } from "../../wire/event-schemas.js";
import type { WireRun } from "../../wire/run.js";
import { wireApproval } from "../../wire/run-parts.js";
import type { AgentClient, AgentClientFlags } from "../agent-client.js";
import { onAbort, type TurnStop } from "../interrupt.js";
import { unless } from "../unless.js";
import { watchForOutage } from "../waiting.js";
import { connect, type FoundServer, socketClient } from "./client.js";
import { explainRule } from "./refusals.js";
import { openRemoteSession } from "./sessions.js";
import { explainExcess, workspaceFields } from "./workspace.js";

async function findSession(
  client: TurnholdClient,
  id: string | undefined,
): Promise<{ agent_id?: string; user_id?: string } | undefined> {
  if (id === undefined) return undefined;
  // A token may be for running alone.
  return client.sessions.get(id).catch(unless("session_not_found", "permission_denied"));
}

async function firstAgent(client: TurnholdClient): Promise<string> {
  const [first] = await client.agents();
  if (!first) throw new TurnholdError("component_not_found", "The server lists no agent. Name one with --agent.");
  return first.id;
}

/** The agent asked for, else the session's own, else the server's first. */
export async function remoteAgent(
  flags: AgentClientFlags,
  found?: FoundServer & { agentId: string },
): Promise<AgentClient> {
  const client = await connect(flags, found);
  const { agent_id: owner, user_id } = (await findSession(client, flags.session)) ?? {};
  const id = found?.agentId ?? flags.agent ?? owner ?? (await firstAgent(client));
  const agent = client.agent(id);
  /** The last event that was seen of each run. */
  const seen = new Map<string, number>();

  // A token may be for running alone.
  const describe = async (): Promise<AgentInfo | undefined> =>
    (await client.agents().catch(unless("permission_denied")))?.find((each) => each.id === id);

  const requestOn = (signal: AbortSignal, action: "interrupt" | "cancel", run: RunRef): (() => void) =>
    onAbort(signal, () =>
      agent[action](run).catch((error: unknown) => warn(`Could not ${action} run ${run.run_id}`, error)),
    );

  function stopOn(stop: TurnStop, run: RunRef): () => void {
    const releases = [requestOn(stop.interrupt, "interrupt", run), requestOn(stop.cancel, "cancel", run)];
    return () => {
      for (const release of releases) release();
    };
  }

  const watch = (run: RunRef, mayWait = () => true): (() => void) =>
    watchForOutage((signal) => agent.get(run, { signal }), mayWait);

  function ended(run: RunRef, cancel: AbortSignal): Promise<WireRun> {
    const release = requestOn(cancel, "cancel", run);
    return agent.wait(run).finally(watch(run)).finally(release);
  }

  async function* follow(run: RunRef, stop: TurnStop): AsyncGenerator<WireEvent> {
    const release = stopOn(stop, run);
    // A run waits only before its turn has shown anything, or after it was lost.
    let mayWait = true;
    const stopWatching = watch(run, () => mayWait);
    try {
      for await (const event of agent.resume(run, { lastEventIndex: seen.get(run.run_id) })) {
        mayWait = ["RunStarted", "RunContinued", "CustomEvent"].includes(event.event);
        seen.set(run.run_id, event.event_index);
        yield event;
      }
    } finally {
      release();
      stopWatching();
    }
  }

  return {
    id,
    rollsBack: false,
    isServed: true,
    flags,
    async allowedChoices() {
      const info = await describe();
      const { model = [], effort = [], mode = [] } = info?.choices ?? {};
      return info ? { model, effort, mode } : {};
    },
    async *send(message, inputs, session_id, stop) {
      const { model, effort, mode, maxTokens: max_tokens, instructions } = inputs;
      // A server need not offer the model that its agent has anyway.
      const isOwn = model !== undefined && (await describe())?.model?.model === model;
      const request = {
        ...{ model: isOwn ? undefined : model, effort, mode, max_tokens, instructions },
        message,
        session_id,
        user_id,
        files: inputs.files,
        ...(await workspaceFields({ ...inputs, pushes: flags.allowPush !== undefined }, found, stop.either)),
      };
      // Without the signal: a run that was accepted unheard could not be cancelled.
      const submitting = agent.submit({ ...request, require_session: inputs.requireSession });
      yield* follow(
        await (request.workspace_archive ? submitting.catch(explainExcess) : submitting.catch(explainRule)),
        stop,
      );
    },
    async steer(run, message, files) {
      const { steer_id: steerId, steered } = await agent.steer(run, { message, files });
      return { steerId, steered };
    },
    follow,
    async *answer(run, approvals, stop) {
      if (!seen.has(run.run_id))
        for await (const { event_index } of agent.resume(run)) seen.set(run.run_id, event_index);
      await agent.continue(run, approvals.map(wireApproval));
      yield* follow(run, stop);
    },
    async *retry(run, maxTokens, stop) {
      // The retry's route is not told the session, and this one refuses a run of another.
      await agent.get(run);
      yield* follow(await agent.retry(run, { maxTokens }), stop);
    },
    async end(run, cancel) {
      await agent[cancel.aborted ? "cancel" : "interrupt"](run);
      return agent.wait(run).finally(requestOn(cancel, "cancel", run));
    },
    session: async (sessionId) => openRemoteSession(client, sessionId),
    terminal: async (sessionId, options) => socketClient(flags, found).terminals.open(sessionId, options),
    read: (run) => agent.get(run),
    async findFirst(session_id, status) {
      const [first] = await client.sessions.runs(session_id, { status, outline: true });
      return first && agent.get({ run_id: first.run_id, session_id });
    },
    async upload(session_id, files, signal) {
      const sent = files.map(({ ifVersion: if_version, ...file }) => ({ ...file, if_version }));
      const run = await agent.upload(
        { session_id, user_id, require_session: flags.requireSession, files: sent },
        { signal },
      );
      return ended(run, signal);
    },
    async git(sessionId, request, signal) {
      // Without the signal: a run that was accepted unheard could not be cancelled.
      const submitting =
        request.kind === "push"
          ? client.sessions.push(sessionId, { branch: request.branch, message: request.message })
          : client.sessions.sync(sessionId, { ref: request.ref, keep_conflicts: request.keepConflicts });
      return ended(await submitting.catch(explainRule), signal);
    },
    services: (sessionId) => ({
      outliveCommand: true,
      list: async () => (await client.services.list(sessionId)).data,
      async change(name, service, signal) {
        const request = service && { ...service, agent_id: flags.requireSession ? undefined : id };
        return ended(await client.services.submit(sessionId, name, request), signal);
      },
      log: (name, options) => client.services.log(sessionId, name, options),
    }),
    async *exec(sessionId, { timeoutSeconds: timeout_seconds, ...fields }, stop) {
      const agent_id = flags.requireSession ? undefined : id;
      const run = await client.sessions.exec(sessionId, { ...fields, timeout_seconds, agent_id });
      yield* follow(run, stop);
    },
    prepare: (workspace, onEvent, signal) => agent.prepare({ workspace }, { onEvent, signal }).catch(explainRule),
  };
}
