import type { TurnholdClient } from "../../client/index.js";
import type { RunRef } from "../../client/types.js";
import { hasCode, messageOf, TurnholdError, warn } from "../../core/errors.js";
import type { WireRun } from "../../wire/run.js";
import { cancellable } from "../interrupt.js";
import { exportDownload } from "../sessions/export.js";
import type { DiffQuery, SessionHandle, SessionSource } from "../sessions/source.js";
import { connect, type RemoteFlags } from "./client.js";

async function* bytesOf({ body }: Response): AsyncGenerator<Uint8Array> {
  try {
    yield* body ?? [];
  } catch (cause) {
    throw new TurnholdError("server_unreachable", `The download was cut short (${messageOf(cause)}). Try again.`, {
      cause,
    });
  }
}

async function* allPages<Entry>(
  get: (paging: { page: number; limit: number }) => Promise<{ entries: Entry[]; meta: { total_pages: number } }>,
): AsyncGenerator<Entry> {
  for (let page = 1; ; page++) {
    const { entries, meta } = await get({ page, limit: 100 });
    yield* entries;
    if (page >= meta.total_pages) return;
  }
}

export function openRemoteSession(client: TurnholdClient, session_id: string): SessionHandle {
  const { sessions, files } = client;
  const wireQuery = ({ runId, includeIgnored, includeUploads, ...rest }: DiffQuery) => ({
    session_id,
    run_id: runId,
    ...rest,
    include_ignored: includeIgnored,
    include_uploads: includeUploads,
  });
  async function operate(submit: () => Promise<RunRef>): Promise<WireRun> {
    const agent = client.agent((await sessions.get(session_id)).agent_id ?? "");
    const queued = await submit();
    return cancellable((signal) => {
      signal.addEventListener("abort", () =>
        agent.cancel(queued).catch((error: unknown) => warn(`Could not cancel run ${queued.run_id}`, error)),
      );
      return agent.wait(queued);
    });
  }
  return {
    id: session_id,
    checkpoints: async () => (await sessions.checkpoints(session_id)).checkpoints,
    async runIdAt(index) {
      const [run] = await sessions.runs(session_id, { before_run_index: index + 1, limit: 1, outline: true });
      return run?.run_index === index ? run.run_id : undefined;
    },
    async history({ limit, page, json }) {
      const [session, timeline, runs] = await Promise.all([
        sessions.get(session_id),
        sessions.checkpoints(session_id),
        sessions.runs(session_id, { limit, page, outline: !json }),
      ]);
      return { ...session, ...timeline, runs };
    },
    async *files(path, at) {
      const file = await files.content({ session_id, at, path, limit: 4 }).catch((error: unknown) => {
        // It is no file. The listing says so if it is no folder either.
        if (!hasCode(error, "invalid_request")) throw error;
      });
      if (file) yield { ...file, type: "file" };
      else yield* allPages((paging) => files.entries({ session_id, at, directory: path, ...paging }));
    },
    changes: (query) => allPages((paging) => files.changes({ ...wireQuery(query), ...paging })),
    async *diff(query) {
      yield* bytesOf(await files.diff(wireQuery(query)));
    },
    async export(target, { at, path, skipIgnored }) {
      const archive = await files.archive({ session_id, at, directory: path, include_ignored: !skipIgnored });
      await exportDownload(bytesOf(archive), target);
    },
    fork: async (at, forkId) => (await sessions.fork(session_id, { at, session_id: forkId })).session_id,
    rewind: (to) => operate(() => sessions.rewind(session_id, { to })),
    keep: (run_id) => operate(() => sessions.keep({ session_id, run_id })),
    discard: (run_id) => sessions.discard({ session_id, run_id }),
    async delete() {
      // The route answers alike for a session that is not there.
      await sessions.get(session_id);
      await sessions.delete(session_id);
    },
  };
}

export async function remoteSource(flags: RemoteFlags): Promise<SessionSource> {
  const client = await connect(flags);
  return {
    list: async ({ limit, page }) => (await client.sessions.list({ limit, page, sort_by: "updated_at" })).data,
    open: async (id) => openRemoteSession(client, id),
  };
}
