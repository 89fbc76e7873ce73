import { type Command, InvalidArgumentError } from "commander";
import type { DatabaseFlags } from "./database.js";
import type { RemoteFlags } from "./remote/client.js";
import type { ExportFlags } from "./sessions/export.js";
import type { DiffFlags, FilesFlags } from "./sessions/show.js";

const TURN = 'a run\'s number or id, a checkpoint id, "start" or "latest"';

type Place = DatabaseFlags & RemoteFlags;

function commands({
  url,
}: Place): Promise<typeof import("./remote/sessions.js") | typeof import("./sessions/index.js")> {
  return url === undefined ? import("./sessions/index.js") : import("./remote/sessions.js");
}

export interface SharedOptions {
  /** Adds the flags that choose a database or a server. */
  withPlace(command: Command): Command;
  wholeNumber(text: string): number;
}

/** Adds `turnhold sessions`. Its commands need only the database or a server: no agent, no key and no sandbox. */
export function addSessionCommands(cli: Command, { withPlace, wholeNumber }: SharedOptions): void {
  const sessions = cli.command("sessions").description("list, show, diff, export, fork, rewind and delete sessions");
  const fromOne = (text: string): number => {
    if (wholeNumber(text) === 0) throw new InvalidArgumentError("It must be at least 1.");
    return Number(text);
  };
  const about = (name: string, description: string): Command =>
    withPlace(sessions.command(name)).description(description).argument("<session>");

  withPlace(sessions.command("list", { isDefault: true }))
    .description("list sessions, the most recently used first")
    .option("--limit <count>", "how many", wholeNumber, 50)
    .option("--page <number>", "which page of so many, from 1", fromOne)
    .option("--json", "print one JSON array")
    // As the default, it is given any word that is no command.
    .allowExcessArguments()
    .action(async (flags: Place & { limit: number }, { args: [word] }: Command) => {
      const names = sessions.commands.map((command) => command.name()).join(", ");
      if (word !== undefined) sessions.error(`error: unexpected '${word}'. The commands of sessions are: ${names}.`);
      await (await commands(flags)).listCommand(flags);
    });

  about("show", "list a session's runs and outputs")
    .option("--limit <count>", "only so many of the newest runs", fromOne)
    .option("--page <number>", "which page of so many, where 1 has the newest", fromOne)
    .option("--json", "print one JSON object, with the checkpoints too")
    .action(async (id: string, flags: Place) => (await commands(flags)).showCommand(id, flags));

  about("files", "list a folder of a session's workspace, or one file, with versions for upload --if-version")
    .argument("[path]", "in /workspace", ".")
    .option("--at <turn>", TURN, "latest")
    .action(async (id: string, path: string, flags: Place & FilesFlags) =>
      (await commands(flags)).filesCommand(id, path, flags),
    );

  about("diff", "print a patch for git apply: of one run, or by default since the session's base")
    .argument("[run]", "its number or id")
    .option("--from <turn>", `${TURN} (default: "base")`)
    .option("--to <turn>", 'the same (default: "latest")')
    .option("--path <path>", "only this file or folder")
    .option("--include-ignored", "also the files that git would ignore")
    .option("--include-uploads", "also the attachments")
    .option("--name-status", "list the files instead")
    .action(async (id: string, run: string | undefined, flags: Place & DiffFlags) =>
      (await commands(flags)).diffCommand(id, run, flags),
    );

  about("export", "write a session's workspace to a folder or an archive")
    .argument("<target>", "a new or empty folder, a new .tar.gz or .tgz file, or - for an archive on standard output")
    .option("--at <turn>", TURN, "latest")
    .option("--path <folder>", "only this folder")
    .option("--skip-ignored", "leave out .git and the files that git would ignore")
    .action(async (id: string, target: string, flags: Place & ExportFlags) =>
      (await commands(flags)).exportCommand(id, target, flags),
    );

  about("fork", "begin a new session from a turn of this one, and print its id")
    .argument("[new-session]", "default: a new id")
    .option("--at <turn>", TURN, "latest")
    .action(async (id: string, forkId: string | undefined, flags: Place & { at: string }) =>
      (await commands(flags)).forkCommand(id, forkId, flags),
    );

  about("rewind", "have the next turn begin from an earlier one, or undo that")
    .argument("<turn>", TURN)
    .action(async (id: string, to: string, flags: Place) => (await commands(flags)).rewindCommand(id, to, flags));

  about("delete", "delete a session with its runs, checkpoints and outputs").action(async (id: string, flags: Place) =>
    (await commands(flags)).deleteCommand(id, flags),
  );
}
