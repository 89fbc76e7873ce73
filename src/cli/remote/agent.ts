import { buffer } from "node:stream/consumers";
import type { RunRequest, TurnholdClient } from "../../client/index.js";
import { packFolder, patchPrefixOf } from "../../coordinator/sources/folder.js";
import { NO_LIMITS } from "../../protocol/checkpoint/object.js";
import { hasCode, TurnholdError, warn } from "../../protocol/errors.js";
import type { WireEvent } from "../../protocol/wire/events.js";
import { wireApproval } from "../../protocol/wire/run-parts.js";
import type { Correspondent, CorrespondentFlags, RunRef } from "../correspondent.js";
import type { Inputs } from "../inputs.js";
import { connect } from "./client.js";

/** A folder goes in the request's body, which a server bounds far below this. */
const MAX_FOLDER_BYTES = 2 ** 30;

async function findSession(
  client: TurnholdClient,
  id: string | undefined,
): Promise<{ agent_id?: string; user_id?: string } | undefined> {
  if (id === undefined) return undefined;
  // A token may be for running alone.
  return client.sessions
    .get(id)
    .catch((error: unknown) =>
      hasCode(error, "session_not_found", "permission_denied") ? undefined : Promise.reject(error),
    );
}

async function firstAgent(client: TurnholdClient): Promise<string> {
  const [first] = await client.agents();
  if (!first) throw new TurnholdError("component_not_found", "The server lists no agent. Name one with --agent.");
  return first.id;
}

async function workspaceFields({ workspace }: Inputs, signal: AbortSignal): Promise<Partial<RunRequest>> {
  if (!workspace) return {};
  const { repository, ref, setup, folder, archive } = workspace;
  const packed =
    folder && new Blob([await buffer(packFolder(folder, { ...NO_LIMITS, maxBytes: MAX_FOLDER_BYTES }, signal))]);
  const patch_prefix = folder && (await patchPrefixOf(folder, signal));
  return { workspace: { repository, ref, setup, patch_prefix }, workspace_archive: packed || archive };
}

/** The agent asked for, else the session's own, else the server's first. */
export async function remoteAgent(flags: CorrespondentFlags): Promise<Correspondent> {
  const client = await connect(flags);
  const { agent_id: owner, user_id } = (await findSession(client, flags.session)) ?? {};
  const id = flags.agent ?? owner ?? (await firstAgent(client));
  const agent = client.agent(id);
  /** The last event that was seen of each run. */
  const seen = new Map<string, number>();

  function cancelOn(signal: AbortSignal, run: RunRef): () => void {
    const cancel = (): void =>
      void agent.cancel(run).catch((error: unknown) => warn(`Could not cancel run ${run.run_id}`, error));
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    return () => signal.removeEventListener("abort", cancel);
  }

  async function* follow(run: RunRef, signal: AbortSignal): AsyncGenerator<WireEvent> {
    const release = cancelOn(signal, run);
    try {
      for await (const event of agent.resume(run, { lastEventIndex: seen.get(run.run_id) })) {
        seen.set(run.run_id, event.event_index);
        yield event;
      }
    } finally {
      release();
    }
  }

  return {
    id,
    rollsBack: false,
    async *send(message, inputs, session_id, signal) {
      const request = { message, session_id, user_id, files: inputs.files, ...(await workspaceFields(inputs, signal)) };
      // Without the signal: a run that was accepted unheard could not be cancelled.
      yield* follow(await agent.submit(request), signal);
    },
    async *answer(run, approvals, signal) {
      if (!seen.has(run.run_id))
        for await (const { event_index } of agent.resume(run)) seen.set(run.run_id, event_index);
      await agent.continue(run, approvals.map(wireApproval));
      yield* follow(run, signal);
    },
    cancel: (run) => agent.cancel(run).then(() => agent.wait(run)),
    read: (run) => agent.get(run),
    async findPaused(session_id) {
      const paused = (await client.sessions.runs(session_id)).find(({ status }) => status === "PAUSED");
      return paused && agent.get({ run_id: paused.run_id, session_id });
    },
    async *upload(session_id, files, signal) {
      // All are queued before any is waited for: a later one would otherwise pass for having seen the running turn.
      const [runs, releases]: [RunRef[], (() => void)[]] = [[], []];
      try {
        for (const { ifVersion: if_version, ...file } of files) {
          const run = await agent.upload({ ...file, if_version, session_id, user_id }, { signal });
          runs.push(run);
          releases.push(cancelOn(signal, run));
        }
        for (const run of runs) yield await agent.wait(run);
      } finally {
        for (const release of releases) release();
      }
    },
  };
}
