import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { packageDir } from "../core/folders.js";
import { HARNESS_KINDS } from "../harness/definitions.js";
import { addAgentCoreCommand } from "./agentcore.js";
import type { ContinueFlags } from "./continue.js";
import type { DatabaseFlags } from "./database.js";
import type { AgentFlags } from "./default-agents.js";
import type { DemoFlags } from "./demo.js";
import { holdHeapWhileLoading } from "./heap.js";
import type { ServeFlags } from "./serve.js";
import { addSessionCommands } from "./sessions.js";
import { note, print } from "./terminal.js";
import type { UploadFlags } from "./upload.js";

function wholeNumber(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError("It must be a whole number below a million.");
  return Number(text);
}

function portNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("It must be from 0 to 65535.");
  return Number(text);
}

/** `--apt a b`, `--apt "a b"` and `--apt a --apt b` all mean the same. */
function words(text: string, before: string[] = []): string[] {
  return [...before, ...text.split(/\s+/).filter(Boolean)];
}

const repeated = (text: string, before: string[] = []): string[] => [...before, text];

function tokenCount(text: string): number {
  if (!/^[1-9]\d{0,11}$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

function withDataDir(command: Command): Command {
  return command.option("--data-dir <folder>", "use the embedded database in this folder, even if DATABASE_URL is set");
}

function withDatabase(command: Command): Command {
  const help = "a URL past the transaction pooler in DATABASE_URL (default: DATABASE_DIRECT_URL)";
  return withDataDir(command).option("--database-direct-url <url>", help);
}

function withSandbox(command: Command, choices: string[]): Command {
  return withDatabase(command)
    .addOption(new Option("--sandbox <kind>", "default: docker if an engine answers, else local").choices(choices))
    .option("--image <tag>", "a Docker image from `turnhold image build` (default: turnhold-sandbox:local)");
}

/** What a server decides for itself. */
const LOCAL_ONLY = [
  "dataDir",
  "databaseDirectUrl",
  "sandbox",
  "image",
  "network",
  "model",
  "warmSeconds",
  "allowHost",
  "setupAllowHost",
  "requireApproval",
  "maxTokens",
  "gitIdentity",
];

function withUrl(command: Command): Command {
  const help = "go through this server, with the key or token in TURNHOLD_TOKEN";
  return command.addOption(new Option("--url <url>", help).conflicts(LOCAL_ONLY));
}

function withAgent(command: Command): Command {
  return withUrl(command).option(
    "--agent <agent>",
    `${HARNESS_KINDS.join(" or ")}; through a server, any of its agents`,
  );
}

function withAnySandbox(command: Command): Command {
  return withSandbox(command, ["docker", "local", "none"])
    .addOption(
      new Option("--network <kind>", "the Docker sandbox's network (default: none)").choices(["none", "isolated"]),
    )
    .option("--allow-host <host>", "a host that the sandbox may reach, such as *.example.org; repeatable", repeated)
    .option("--setup-allow-host <host>", "the same for a workspace's set-up command alone", repeated)
    .option("--require-approval <tool>", 'a tool whose calls wait for an approval, or "*"; repeatable', repeated)
    .option("--max-tokens <count>", "the most tokens that a turn may use", tokenCount)
    .option("--git-identity <identity>", 'who the agent\'s commits are by, such as "Ada <ada@example.com>"');
}

function withWarmSeconds(command: Command): Command {
  return command.option(
    "--warm-seconds <seconds>",
    "how long a computer is kept between turns (default: 300)",
    wholeNumber,
  );
}

function withSession(command: Command): Command {
  return withAgent(withAnySandbox(command))
    .option("--session <id>", "the session to continue or begin (default: a new one)")
    .option("--require-session", "fail if that session does not exist, rather than begin it")
    .option("--model <name>", "default: the harness's own")
    .option("--attach <file>", "a file to go with the (first) message; repeatable", repeated)
    .option("--repo <source>", "what a new session starts from: a git URL, a folder, or a tar or zip file")
    .option("--ref <ref>", "the branch, tag or commit of --repo")
    .option("--setup <command>", "a shell command that runs once, before a new session's first turn");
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

  withWarmSeconds(withAnySandbox(cli.command("serve")))
    .description("serve agents over HTTP; this is what turnhold does with no command")
    .argument("[config]", `a TypeScript or JavaScript module (default: the agents ${HARNESS_KINDS.join(" and ")})`)
    .option("--port <port>", "0 takes a free one", portNumber, 7777)
    .option("--host <address>", "any but loopback needs OS_SECURITY_KEY or other authentication", "127.0.0.1")
    .option("--allow-repo <prefix>", "lets callers start sessions from git URLs below this one; repeatable", repeated)
    .option("--allow-unauthenticated", "serve off loopback with no authentication, behind a proxy that has its own")
    .action(async (config: string | undefined, flags: ServeFlags) => {
      holdHeapWhileLoading();
      await (await import("./serve.js")).serveCommand(config, flags);
    });

  withSandbox(cli.command("demo"), ["docker", "local"])
    .addOption(new Option("--agent <agent>", "the harness").choices(HARNESS_KINDS))
    .option("--live", "check the main path against the real model, with your key; this costs money")
    .option("--model <name>", "with --live (default: the harness's own)")
    .option("--max-tokens <count>", "with --live, the most tokens that a turn may use (default: 150000)", tokenCount)
    .description("watch a session survive the loss of its computer, with no key unless --live")
    .action(async (flags: DemoFlags) => exitWith(await (await import("./demo.js")).demoCommand(flags)));

  withSession(cli.command("run"))
    .description("run one turn; Ctrl-C cancels it")
    .argument("[message...]", "default, or -: standard input")
    .option("--json", "print the finished run as one JSON object")
    .addHelpText(
      "after",
      "\nIt goes through the server on its database, if one is running. Otherwise each run starts a new computer.",
    )
    .action(async (message: string[], flags: AgentFlags) =>
      exitWith(await (await import("./run.js")).runCommand(message, flags)),
    );

  withWarmSeconds(withSession(cli.command("chat")))
    .description("run a turn for each line that you type, on a warm computer")
    .action(async (flags: AgentFlags) => exitWith(await (await import("./chat.js")).chatCommand(flags)));

  withUrl(withAnySandbox(cli.command("continue")))
    .description("approve or deny the call that a session waits on, and go on with its turn")
    .requiredOption("--session <id>", "the session")
    .addOption(new Option("--approve", "let the call be made").conflicts("deny"))
    .option("--deny [note]", "refuse it, and tell the agent why")
    .option("--model <name>", "default: the harness's own")
    .option("--json", "print the run as one JSON object")
    .addHelpText(
      "after",
      "\nRepeat the flags that the turn began with. Without --require-approval, every further call needs one.",
    )
    .action(async (flags: ContinueFlags) => exitWith(await (await import("./continue.js")).continueCommand(flags)));

  withAgent(withSandbox(cli.command("upload"), ["docker", "local"]))
    .description("add files and folders to a session's workspace, all in one run")
    .argument("<file...>")
    .requiredOption("--session <id>", "the session")
    .option("--require-session", "fail if that session does not exist, rather than begin it")
    .option("--to <folder>", "where in /workspace", ".")
    .option("--extract", "unpack tar, tar.gz and zip files there")
    .option("--if-version <version>", 'write only over this version of the file; or "absent", or "any"')
    .action(async (files: string[], flags: UploadFlags) =>
      exitWith(await (await import("./upload.js")).uploadCommand(files, flags)),
    );

  addSessionCommands(cli, { withPlace: (command) => withUrl(withDatabase(command)), wholeNumber });

  withDatabase(cli.command("check"))
    .description("read and verify every kept checkpoint")
    .option("--session <id>", "only this session's")
    .action(async (flags: DatabaseFlags) => exitWith(await (await import("./inspect.js")).checkCommand(flags)));

  withDatabase(cli.command("migrate"))
    .description("create the schema, or bring it up to date")
    .action(async (flags: DatabaseFlags) => (await import("./inspect.js")).migrateCommand(flags));

  withDataDir(cli.command("setup"))
    .description("install the programs that turnhold needs")
    .option("--tests", "also those that its own tests need")
    .option("-y, --yes", "install without asking")
    .action(async (flags: DatabaseFlags) => (await import("./setup/index.js")).setupCommand(flags));

  withDatabase(cli.command("doctor"))
    .description("check this machine, and name the remedy for each problem")
    .argument("[config]", "check instead that `turnhold serve` could start with this config")
    .action(async (config: string | undefined, flags: DatabaseFlags) =>
      exitWith((await (await import("./setup/index.js")).doctorCommand({ ...flags, config })) ? 0 : 1),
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

  addAgentCoreCommand(cli, words);

  return cli;
}
