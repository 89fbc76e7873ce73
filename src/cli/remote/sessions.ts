import type { TurnholdClient } from "../../client/index.js";
import { hasCode, messageOf, TurnholdError, warn } from "../../core/errors.js";
import { interruptible } from "../interrupt.js";
import type { ExportFlags } from "../sessions/export.js";
import {
  type ListFlags,
  printChanges,
  printFiles,
  printPatch,
  printRewound,
  printSession,
  printSessions,
  type ShowFlags,
  toNewFile,
  toStandardOutput,
} from "../sessions/print.js";
import type { DiffFlags, FilesFlags } from "../sessions/show.js";
import { type TurnNamer, turnNamer } from "../sessions/turns.js";
import { print } from "../terminal.js";
import { connect, type RemoteFlags } from "./client.js";

/** The commands of `turnhold sessions`, through a server. */

type Flags<More = unknown> = RemoteFlags & More;

async function open(id: string, flags: RemoteFlags): Promise<{ client: TurnholdClient; turn: TurnNamer }> {
  const client = await connect(flags);
  const runIdAt = async (index: number): Promise<string | undefined> => {
    const [run] = await client.sessions.runs(id, { before_run_index: index + 1, limit: 1, outline: true });
    return run?.run_index === index ? run.run_id : undefined;
  };
  return { client, turn: turnNamer(id, runIdAt) };
}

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

export async function listCommand(flags: Flags<ListFlags>): Promise<void> {
  const { data } = await (await connect(flags)).sessions.list({
    limit: flags.limit,
    page: flags.page,
    sort_by: "updated_at",
  });
  printSessions(data, flags.json);
}

export async function showCommand(id: string, flags: Flags<ShowFlags>): Promise<void> {
  const { sessions } = await connect(flags);
  const [session, timeline, runs] = await Promise.all([
    sessions.get(id),
    sessions.checkpoints(id),
    sessions.runs(id, { limit: flags.limit, page: flags.page, outline: !flags.json }),
  ]);
  printSession({ ...session, ...timeline, runs }, flags.json);
}

export async function diffCommand(id: string, run: string | undefined, flags: Flags<DiffFlags>): Promise<void> {
  const { client, turn } = await open(id, flags);
  const { path, includeIgnored: include_ignored, includeUploads: include_uploads } = flags;
  const ends = { run_id: await turn(run), from: await turn(flags.from), to: await turn(flags.to) };
  const query = { session_id: id, ...ends, path, include_ignored, include_uploads };
  if (flags.nameStatus) await printChanges(allPages((paging) => client.files.changes({ ...query, ...paging })));
  else await printPatch(bytesOf(await client.files.diff(query)));
}

export async function filesCommand(id: string, path: string, flags: Flags<FilesFlags>): Promise<void> {
  const { client, turn } = await open(id, flags);
  const query = { session_id: id, at: await turn(flags.at) };
  const file = await client.files.content({ ...query, path, limit: 4 }).catch((error: unknown) => {
    // It is no file. The listing says so if it is no folder either.
    if (!hasCode(error, "invalid_request")) throw error;
  });
  await printFiles(
    file
      ? [{ ...file, type: "file" }]
      : allPages((paging) => client.files.entries({ ...query, directory: path, ...paging })),
  );
}

export async function exportCommand(id: string, target: string, flags: Flags<ExportFlags>): Promise<void> {
  if (target === "-" ? process.stdout.isTTY : !/\.(tar\.gz|tgz)$/.test(target)) {
    throw new TurnholdError(
      "invalid_request",
      "With --url, export to a new .tar.gz or .tgz file, or pipe - to a program.",
    );
  }
  const { client, turn } = await open(id, flags);
  const query = {
    session_id: id,
    at: await turn(flags.at),
    directory: flags.path,
    include_ignored: !flags.skipIgnored,
  };
  const archive = bytesOf(await client.files.archive(query));
  if (target === "-") return toStandardOutput(archive);
  await toNewFile(archive, target).catch((cause: unknown) => {
    if (cause instanceof TurnholdError) throw cause;
    throw new TurnholdError("invalid_request", `Could not write ${target} (${messageOf(cause)}). Name a new file.`, {
      cause,
    });
  });
}

export async function forkCommand(id: string, forkId: string | undefined, flags: Flags<{ at: string }>): Promise<void> {
  const { client, turn } = await open(id, flags);
  print((await client.sessions.fork(id, { at: await turn(flags.at), session_id: forkId })).session_id);
}

export async function rewindCommand(id: string, to: string, flags: Flags): Promise<void> {
  const { client, turn } = await open(id, flags);
  const agent = client.agent((await client.sessions.get(id)).agent_id ?? "");
  const queued = await client.sessions.rewind(id, { to: await turn(to) });
  const run = await interruptible((signal) => {
    signal.addEventListener("abort", () =>
      agent.cancel(queued).catch((error: unknown) => warn("Could not cancel the rewind", error)),
    );
    return agent.wait(queued);
  });
  if (run.error_type) throw new TurnholdError(run.error_type, String(run.content));
  if (run.status !== "COMPLETED") throw new DOMException("The rewind was cancelled.", "AbortError");
  printRewound(id, to, run.changed_file_count);
}

export async function deleteCommand(id: string, flags: Flags): Promise<void> {
  const { sessions } = await connect(flags);
  // The route answers alike for a session that is not there.
  await sessions.get(id);
  await sessions.delete(id);
  print(`Deleted ${id}.`);
}
