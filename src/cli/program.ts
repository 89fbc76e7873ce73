import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { packageDir } from "../protocol/installation.js";
import type { DatabaseFlags } from "./database.js";
import type { AgentFlags } from "./default-agents.js";
import { note, print } from "./terminal.js";

function wholeNumber(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError("It must be a whole number below a million.");
  return Number(text);
}

/** `--apt a b`, `--apt "a b"` and `--apt a --apt b` all mean the same. */
function words(text: string, before: string[] = []): string[] {
  return [...before, ...text.split(/\s+/).filter(Boolean)];
}

function withDataDir(command: Command): Command {
  return command.option("--data-dir <folder>", "use the embedded database in this folder, even if DATABASE_URL is set");
}

function withSandbox(command: Command, choices: string[]): Command {
  return withDataDir(command)
    .addOption(new Option("--agent <agent>", "the harness").choices(["claude", "codex"]))
    .addOption(new Option("--sandbox <kind>", "default: docker if an engine answers, else local").choices(choices))
    .option("--image <tag>", "a Docker image from `turnhold image build` (default: turnhold-sandbox:local)");
}

function withSession(command: Command): Command {
  return withSandbox(command, ["docker", "local", "none"])
    .option("--session <id>", "the session to continue or begin (default: a new one)")
    .option("--model <name>", "default: the harness's own")
    .addOption(
      new Option("--network <kind>", "the Docker sandbox's network (default: none)").choices(["none", "isolated"]),
    );
}

function exitWith(code: number): void {
  process.exitCode = code;
}

/** Each command is imported when it is chosen, so that none pays for loading another. */
export function program(): Command {
  const { version, description } = JSON.parse(readFileSync(join(packageDir(), "package.json"), "utf8")) as Record<
    string,
    string
  >;
  const cli = new Command("turnhold")
    .description(String(description))
    .version(String(version))
    .showHelpAfterError("(add --help for usage)");

  withSandbox(cli.command("demo"), ["docker", "local"])
    .description("watch a session survive the loss of its computer, with no key")
    .action(async (flags: AgentFlags) => exitWith(await (await import("./demo.js")).demoCommand(flags)));

  withSession(cli.command("run"))
    .description("run one turn; Ctrl-C cancels it")
    .argument("[message...]", "default, or -: standard input")
    .option("--json", "print the finished run as one JSON object")
    .addHelpText("after", "\nEach run starts a new computer from the session's checkpoint. For warm turns, use chat.")
    .action(async (message: string[], flags: AgentFlags) =>
      exitWith(await (await import("./run.js")).runCommand(message, flags)),
    );

  withSession(cli.command("chat"))
    .description("run a turn for each line that you type, on a warm computer")
    .option("--warm-seconds <seconds>", "how long the computer is kept between turns (default: 300)", wholeNumber)
    .action(async (flags: AgentFlags) => exitWith(await (await import("./chat.js")).chatCommand(flags)));

  withDataDir(cli.command("sessions").description("look at sessions").command("list", { isDefault: true }))
    .description("list sessions, the most recently used first")
    .option("--limit <count>", "how many", wholeNumber, 50)
    .action(async (flags: DatabaseFlags & { limit: number }) => (await import("./inspect.js")).sessionsCommand(flags));

  withDataDir(cli.command("check"))
    .description("read and verify every kept checkpoint")
    .option("--session <id>", "only this session's")
    .action(async (flags: DatabaseFlags) => exitWith(await (await import("./inspect.js")).checkCommand(flags)));

  withDataDir(cli.command("migrate"))
    .description("create the schema, or bring it up to date")
    .action(async (flags: DatabaseFlags) => (await import("./inspect.js")).migrateCommand(flags));

  withDataDir(cli.command("setup"))
    .description("install the programs that turnhold needs")
    .option("--tests", "also those that its own tests need")
    .option("-y, --yes", "install without asking")
    .action(async (flags: DatabaseFlags) => (await import("./setup/index.js")).setupCommand(flags));

  withDataDir(cli.command("doctor"))
    .description("check this machine, and name the remedy for each problem")
    .action(async (flags: DatabaseFlags) =>
      exitWith((await (await import("./setup/index.js")).doctorCommand(flags)) ? 0 : 1),
    );

  cli
    .command("image")
    .description("manage the Docker sandbox's image")
    .command("build")
    .description("build the image on the engine, for its architecture")
    .option("--tag <tag>", "its name", "turnhold-sandbox:local")
    .option(
      "--base <image>",
      "a glibc image with Node 20.19 or later (default: Node on Debian, with git, Python and build tools)",
    )
    .option("--apt <packages...>", "Debian packages to add", words)
    .option("--pip <packages...>", "Python packages to add", words)
    .action(async (flags: { tag: string; base?: string; apt?: string[]; pip?: string[] }) => {
      await (await import("../sandbox/docker/image.js")).buildImage({ ...flags, onProgress: note });
      print(`Built ${flags.tag}.`);
    });

  return cli;
}
