import type { Command } from "commander";
import type { DatabaseFlags } from "./database.js";
import type { PrepareFlags } from "./environments/prepare.js";
import { printEnvironments } from "./environments/print.js";
import type { EnvironmentQuery, EnvironmentSource } from "./environments/source.js";
import { listCommand, withAgent, withDatabase, withReach, withSandbox, withUrl } from "./flags.js";
import type { RemoteFlags } from "./remote/client.js";
import { print } from "./terminal.js";

type SourceFlags = DatabaseFlags & RemoteFlags;

async function withSource(flags: SourceFlags, work: (source: EnvironmentSource) => Promise<void>): Promise<void> {
  if (flags.url === undefined) return (await import("./environments/local.js")).withLocalEnvironments(flags, work);
  return work(await (await import("./remote/environments.js")).remoteEnvironments(flags));
}

/** Adds `turnhold environments`. Only `prepare` needs a sandbox, and none needs a key. */
export function addEnvironmentCommands(cli: Command): void {
  const environments = cli
    .command("environments")
    .description("list, prepare and drop the environments that sessions with --cache start from");

  listCommand(environments, (flags: SourceFlags & EnvironmentQuery & { json?: boolean }) =>
    withSource(flags, async (source) => printEnvironments(await source.list(flags), flags.json)),
  )
    .description("list environments, the newest first")
    .option("--agent <agent>", "only this agent's");

  withAgent(withReach(withSandbox(environments.command("prepare"), ["docker", "local"])))
    .description("build an environment, unless there is a fresh one at that commit")
    .requiredOption("--repo <source>", "a git URL, or a repository's folder")
    .option("--ref <ref>", "the branch, tag or commit to build it from (default: the default branch)")
    .option("--setup <command>", "the shell command that sets it up")
    .option("--json", "print the environment as one JSON object")
    .addHelpText("after", "\nA session starts from it only if its run has the same flags, other than --ref.")
    .action(async (flags: PrepareFlags) => {
      process.exitCode = await (await import("./environments/prepare.js")).prepareCommand(flags);
    });

  withUrl(withDatabase(environments.command("drop")))
    .description("delete environments; sessions that have started from them keep their files")
    .argument("<environment...>", "its id")
    .action((ids: string[], flags: SourceFlags) =>
      withSource(flags, async (source) => {
        for (const id of new Set(ids)) {
          await source.drop(id);
          print(`Dropped ${id}.`);
        }
      }),
    );
}
