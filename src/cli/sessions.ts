import type { Command } from "commander";
import type { AgentClientFlags, GitRequest } from "./agent-client.js";
import type { DatabaseFlags } from "./database.js";
import { fromOne, listCommand, withDatabase, withGitIdentity, withSandbox, withUrl } from "./flags.js";
import type { RemoteFlags } from "./remote/client.js";
import { checkExportTarget } from "./sessions/export.js";
import { printChanges, printFiles, printPatch, printSession, printSessions } from "./sessions/print.js";
import {
  type DiffQuery,
  type ExportFlags,
  type OperationEnd,
  type PageFlags,
  requireCompleted,
  resolveTurn,
  type SessionHandle,
  type SessionSource,
} from "./sessions/source.js";
import { count, print } from "./terminal.js";

const TURN = 'a run\'s number or id, a checkpoint id, "start" or "latest"';
const DRAFT_RUN = "the number or id of the failed or cancelled run";

type SourceFlags = DatabaseFlags & RemoteFlags;

type ResolveTurn = <Name extends string | undefined>(name: Name) => Promise<Name | string>;

async function withSource(flags: SourceFlags, work: (source: SessionSource) => Promise<void>): Promise<void> {
  if (flags.url === undefined) return (await import("./sessions/local.js")).withLocalSource(flags, work);
  return work(await (await import("./remote/sessions.js")).remoteSource(flags));
}

function withSession(
  id: string,
  flags: SourceFlags,
  work: (session: SessionHandle, turn: ResolveTurn) => Promise<void>,
): Promise<void> {
  return withSource(flags, async (source) => {
    const session = await source.open(id);
    await work(session, (name) => resolveTurn(session, name));
  });
}

const whichChanged = ({ changed_file_count: changed }: OperationEnd): string =>
  changed === undefined ? "" : `, which changed ${count(changed, "file")}`;

/** These run git in the session's computer, so they need a sandbox or a server. */
function addGitCommands(sessions: Command): void {
  const about = (name: string, description: string): Command =>
    withUrl(withGitIdentity(withSandbox(sessions.command(name), ["docker", "local"])))
      .description(description)
      .argument("<session>")
      .option("--json", "print the finished run as one JSON object");
  const perform = async (id: string, request: GitRequest, flags: AgentClientFlags): Promise<void> => {
    process.exitCode = await (await import("./git-runs.js")).gitCommand(id, request, flags);
  };

  about("push", "commit what is uncommitted, and push to a branch of the session's repository, never by force")
    .argument("<branch>")
    .option("-m, --message <message>", "for that commit (default: one that names the files)")
    .action((id: string, branch: string, { message, ...flags }: AgentClientFlags & { message?: string }) =>
      perform(id, { kind: "push", branch, message }, flags),
    );

  about("sync", "merge what is new in the session's repository into its work")
    .argument("[ref]", "a branch, a tag or a commit (default: the one that the session began from)")
    .option("--keep-conflicts", "leave conflicts in the files for the next turn, rather than change nothing")
    .action(
      (id: string, ref: string | undefined, { keepConflicts, ...flags }: AgentClientFlags & { keepConflicts?: true }) =>
        perform(id, { kind: "sync", ref, keepConflicts }, flags),
    );
}

/** Adds `turnhold sessions`. But for `push` and `sync`, they need only the database or a server: no key and no sandbox. */
export function addSessionCommands(cli: Command): void {
  const sessions = cli
    .command("sessions")
    .description("list, show, diff, export, fork, rewind, push, sync and delete sessions, and keep or discard drafts");
  const about = (name: string, description: string): Command =>
    withUrl(withDatabase(sessions.command(name)))
      .description(description)
      .argument("<session>");

  listCommand(sessions, (flags: SourceFlags & PageFlags & { limit: number }) =>
    withSource(flags, async (source) => printSessions(await source.list(flags), flags.json)),
  ).description("list sessions, the most recently used first");

  about("show", "list a session's runs and outputs")
    .option("--limit <count>", "only so many of the newest runs", fromOne)
    .option("--page <number>", "which page of so many, where 1 has the newest", fromOne)
    .option("--json", "print one JSON object, with the checkpoints too")
    .action((id: string, flags: SourceFlags & PageFlags) =>
      withSession(id, flags, async (session) => printSession(await session.history(flags), flags.json)),
    );

  about("files", "list a folder of a session's workspace, or one file, with versions for upload --if-version")
    .argument("[path]", "in /workspace", ".")
    .option("--at <turn>", TURN, "latest")
    .action((id: string, path: string, flags: SourceFlags & { at: string }) =>
      withSession(id, flags, async (session, turn) => printFiles(session.files(path, await turn(flags.at)))),
    );

  about("diff", "print a patch for git apply: of one run, or by default since the session's base")
    .argument("[run]", "its number or id")
    .option("--from <turn>", `${TURN} (default: "base")`)
    .option("--to <turn>", 'the same (default: "latest")')
    .option("--path <path>", "only this file or folder")
    .option("--include-ignored", "also the files that git would ignore")
    .option("--include-uploads", "also the attachments")
    .option("--name-status", "list the files instead")
    .action((id: string, run: string | undefined, flags: SourceFlags & DiffQuery & { nameStatus?: boolean }) =>
      withSession(id, flags, async (session, turn) => {
        const { path, includeIgnored, includeUploads } = flags;
        const ends = { runId: await turn(run), from: await turn(flags.from), to: await turn(flags.to) };
        const query = { ...ends, path, includeIgnored, includeUploads };
        await (flags.nameStatus ? printChanges(session.changes(query)) : printPatch(session.diff(query)));
      }),
    );

  about("export", "write a session's workspace to a folder or an archive")
    .argument("<target>", "a new or empty folder, a new .tar.gz or .tgz file, or - for an archive on standard output")
    .option("--at <turn>", TURN, "latest")
    .option("--path <folder>", "only this folder")
    .option("--skip-ignored", "leave out .git and the files that git would ignore")
    .action(async (id: string, target: string, flags: SourceFlags & ExportFlags) => {
      checkExportTarget(target, flags.url !== undefined);
      await withSession(id, flags, async (session, turn) =>
        session.export(target, { ...flags, at: await turn(flags.at) }),
      );
    });

  about("fork", "begin a new session from a turn of this one, and print its id")
    .argument("[new-session]", "default: a new id")
    .option("--at <turn>", TURN, "latest")
    .action((id: string, forkId: string | undefined, flags: SourceFlags & { at: string }) =>
      withSession(id, flags, async (session, turn) => print(await session.fork(await turn(flags.at), forkId))),
    );

  about("rewind", "have the next turn begin from an earlier one, or undo that")
    .argument("<turn>", TURN)
    .action((id: string, to: string, flags: SourceFlags) =>
      withSession(id, flags, async (session, turn) => {
        const rewound = requireCompleted(await session.rewind(await turn(to)));
        print(`Rewound ${id} to ${to}${whichChanged(rewound)}.`);
      }),
    );

  about("keep", "have the next turn begin from the draft of a failed or cancelled one")
    .argument("<run>", DRAFT_RUN)
    .action((id: string, run: string, flags: SourceFlags) =>
      withSession(id, flags, async (session, turn) => {
        const kept = requireCompleted(await session.keep(await turn(run)));
        print(`Kept the draft of run ${run}${whichChanged(kept)}.`);
      }),
    );

  about("discard", "delete the draft of a failed or cancelled turn")
    .argument("<run>", DRAFT_RUN)
    .action((id: string, run: string, flags: SourceFlags) =>
      withSession(id, flags, async (session, turn) => {
        await session.discard(await turn(run));
        print(`Discarded the draft of run ${run}.`);
      }),
    );

  addGitCommands(sessions);

  about("delete", "delete a session with its runs, checkpoints and outputs").action((id: string, flags: SourceFlags) =>
    withSession(id, flags, async (session) => {
      await session.delete();
      print(`Deleted ${id}.`);
    }),
  );
}
