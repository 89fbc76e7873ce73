import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, Option } from "commander";
import { packageDir } from "../core/folders.js";
import { HARNESS_KINDS } from "../harness/definitions.js";
import { addAgentCoreCommand } from "./agentcore.js";
import type { ContinueFlags } from "./continue.js";
import type { DatabaseFlags } from "./database.js";
import type { AgentFlags } from "./default-agents.js";
import type { DemoFlags } from "./demo.js";
import { addEnvironmentCommands } from "./environments.js";
import type { ExecFlags } from "./exec.js";
import {
  fromOne,
  portNumber,
  repeated,
  seconds,
  servedModels,
  tokenCount,
  withAgent,
  withAnySandbox,
  withDatabase,
  withDataDir,
  withReach,
  withRepeatedFlags,
  withSandbox,
  withTurn,
  withUrl,
  withWarmSeconds,
  words,
} from "./flags.js";
import { holdHeapWhileLoading } from "./heap.js";
import type { PreviewFlags } from "./preview.js";
import type { RetryFlags } from "./retry.js";
import type { ServeFlags } from "./serve.js";
import { addServiceCommands } from "./services.js";
import { addSessionCommands } from "./sessions.js";
import type { ShellFlags } from "./shell.js";
import { note, print } from "./terminal.js";
import type { UploadFlags } from "./upload.js";

const REPEAT_FLAGS =
  "\nRepeat the flags that the turn began with. With no --require-approval or --no-require-approval, every call needs one.";

function exitWith(code: number): void {
  process.exitCode = code;
}

/** Each command is imported when it is chosen, so that none pays for loading another. */
export function program(): Command {
  const manifest = readFileSync(join(packageDir(), "package.json"), "utf8");
  const { version, description }: { version: string; description: string } = JSON.parse(manifest);
  const cli = new Command("turnhold")
    .description(description)
    .version(version)
    .showHelpAfterError("(add --help for usage)");

  withWarmSeconds(withAnySandbox(cli.command("serve")))
    .description("serve agents over HTTP; this is what turnhold does with no command")
    .argument("[config]", `a TypeScript or JavaScript module (default: the agents ${HARNESS_KINDS.join(" and ")})`)
    .option("--port <port>", "0 takes a free one", portNumber, 7777)
    .option("--host <address>", "any but loopback needs OS_SECURITY_KEY or other authentication", "127.0.0.1")
    .option(
      "--model <agent=name>",
      "an agent's model; repeat it for more, among which callers may choose",
      servedModels,
    )
    .option("--allow-repo <prefix>", "lets callers start sessions from git URLs below this one; repeatable", repeated)
    .option("--preview-domain <domain>", "previews are served at <token>.<domain> (default: localhost)")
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

  withTurn(cli.command("run"))
    .description("run one turn; Ctrl-C interrupts it and keeps its work")
    .argument("[message...]", "default, or -: standard input")
    .option("--json", "print the finished run as one JSON object, with its events")
    .addHelpText(
      "after",
      "\nIt goes through the server on its database, if one is running. Otherwise each run starts a new computer.",
    )
    .action(async (message: string[], flags: AgentFlags) =>
      exitWith(await (await import("./run.js")).runCommand(message, flags)),
    );

  withWarmSeconds(withTurn(cli.command("chat")))
    .description("run a turn for each line that you type, on a warm computer; a line typed during a turn steers it")
    .action(async (flags: AgentFlags) => exitWith(await (await import("./chat.js")).chatCommand(flags)));

  withRepeatedFlags(cli.command("continue"))
    .description("answer the call, the questions or the plan that a session waits on, and go on with its turn")
    .requiredOption("--session <id>", "the session")
    .addOption(new Option("--approve [note]", "let the call be made, or the plan carried out").conflicts("deny"))
    .option("--deny [note]", "refuse the call, or decline the questions; a plan is revised by the note, or rejected")
    .option("--answer <answer>", "an option's number, several such as 1,3, or words; one for each question", repeated)
    .option("--json", "print the run as one JSON object, with its events")
    .addHelpText("after", `\nWith no answer, it asks at the terminal.${REPEAT_FLAGS}`)
    .action(async (flags: ContinueFlags) => exitWith(await (await import("./continue.js")).continueCommand(flags)));

  const aboutRun = (command: Command): Command =>
    command
      .argument("<run>", 'its id; or with --session, its number or "current"')
      .option("--session <id>", "the run's session");

  withRepeatedFlags(aboutRun(cli.command("steer")))
    .description("send a message to a running turn, which reads it at its next step")
    .argument("<message...>")
    .option("--attach <file>", "a file to go with the message; repeatable", repeated)
    .addHelpText(
      "after",
      `\nA message that comes too late is the session's next turn, which is then shown.${REPEAT_FLAGS}`,
    )
    .action(async (run: string, message: string[], flags: AgentFlags) =>
      exitWith(await (await import("./open-run.js")).steerCommand(run, message.join(" "), flags)),
    );

  for (const [name, description] of [
    ["interrupt", "stop a turn, and keep its work so far"],
    ["cancel", "stop a turn, and leave the session as it was"],
  ] as const)
    withUrl(withSandbox(aboutRun(cli.command(name)), ["docker", "local", "none"]))
      .description(description)
      .action(async (run: string, flags: AgentFlags) =>
        exitWith(await (await import("./open-run.js")).stopCommand(name, run, flags)),
      );

  withAgent(withAnySandbox(cli.command("retry")), ["maxTokens"])
    .description("go on with a failed or cancelled turn, from its draft if it has one")
    .argument("<run>", "its number or id")
    .requiredOption("--session <id>", "the session")
    .option("--model <name>", "default: the harness's own")
    .option("--json", "print the new run as one JSON object, with its events")
    .addHelpText(
      "after",
      "\nRepeat the flags that the turn began with. Through a server, --max-tokens can be up to the agent's own limit.",
    )
    .action(async (run: string, flags: RetryFlags) =>
      exitWith(await (await import("./retry.js")).retryCommand(run, flags)),
    );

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

  withAgent(withSandbox(cli.command("exec"), ["docker", "local"]))
    .description("run a command in a session's computer, commit its changes, and exit with its code")
    .argument("<session>", "its id; a new one begins a session")
    .argument("<command...>", "after --, a program and its arguments, or one quoted shell line")
    .option("--require-session", "fail if that session does not exist, rather than begin it")
    .option("--cwd <folder>", "where in /workspace")
    .option("--env <name=value>", "a variable, which is stored with the run; repeatable", repeated)
    .option("--timeout <seconds>", "kill it after this long, and exit with 124", seconds)
    .option("--json", "print the finished run as one JSON object, in place of the output")
    .action(async (session: string, command: string[], flags: ExecFlags) =>
      exitWith(await (await import("./exec.js")).execCommand(session, command, flags)),
    );

  withUrl(withReach(withSandbox(cli.command("shell"), ["docker", "local"])))
    .description("open a terminal in a session's computer; what you change there is committed")
    .argument("<session>")
    .option("--terminal <id>", "reattach to this terminal")
    .action(async (session: string, flags: ShellFlags) =>
      exitWith(await (await import("./shell.js")).shellCommand(session, flags)),
    );

  withUrl(withDatabase(cli.command("preview")))
    .description("print a URL that leads to a session's service, through a running server")
    .argument("<session>")
    .argument("[service]", "default: the only one with a port")
    .option("--expires <seconds>", "how long the URL works (default: 3600)", fromOne)
    .option("--json", "print one JSON object, with the preview's id and expiry")
    .addOption(new Option("--revoke", "end all of the session's previews instead").conflicts(["expires", "json"]))
    .action(async (session: string, service: string | undefined, flags: PreviewFlags) =>
      (await import("./preview.js")).previewCommand(session, service, flags),
    );

  addSessionCommands(cli);
  addServiceCommands(cli);
  addEnvironmentCommands(cli);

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
    .action(async (flags: DatabaseFlags) => (await import("./setup/ensure.js")).setupCommand(flags));

  withDatabase(cli.command("doctor"))
    .description("check this machine, and name the remedy for each problem")
    .argument("[config]", "check instead that `turnhold serve` could start with this config")
    .action(async (config: string | undefined, flags: DatabaseFlags) =>
      exitWith((await (await import("./setup/doctor.js")).doctorCommand({ ...flags, config })) ? 0 : 1),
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

  addAgentCoreCommand(cli);

  return cli;
}
