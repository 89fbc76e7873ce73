import { type Command, InvalidArgumentError, Option } from "commander";
import { EFFORTS } from "../core/choices.js";
import { HARNESS_KINDS, type HarnessKind } from "../harness/definitions.js";

/** The flags that shape an agent. */
export const AGENT_FLAGS = [
  "sandbox",
  "image",
  "network",
  "model",
  "warmSeconds",
  "allowHost",
  "setupAllowHost",
  "secret",
  "setupSecret",
  "allowPush",
  "requireApproval",
  "maxTokens",
  "gitIdentity",
] as const;

/** What a server, or a config, decides for itself. */
export const LOCAL_FLAGS = ["dataDir", "databaseDirectUrl", ...AGENT_FLAGS] as const;

/** A flag as it is typed: `--data-dir` for `dataDir`. */
export const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;

export function wholeNumber(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError("It must be a whole number below a million.");
  return Number(text);
}

export function fromOne(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError("It must be at least 1.");
  return Number(text);
}

/** Not `Number`: NaN would reach a server as null, which it takes for no limit. */
export function seconds(text: string): number {
  if (!/^\d{1,9}(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number of seconds, with no unit.");
  return Number(text);
}

export function portNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("It must be from 0 to 65535.");
  return Number(text);
}

/** `--apt a b`, `--apt "a b"` and `--apt a --apt b` all mean the same. */
export function words(text: string, before: string[] = []): string[] {
  return [...before, ...text.split(/\s+/).filter(Boolean)];
}

export const repeated = (text: string, before: string[] = []): string[] => [...before, text];

export function tokenCount(text: string): number {
  if (!/^[1-9]\d{0,11}$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

export interface ServedModel {
  kind: HarnessKind;
  name: string;
}

export function servedModels(text: string, before: ServedModel[] = []): ServedModel[] {
  const [, agent, name] = /^(\w+)=(\S+)$/.exec(text) ?? [];
  const kind = HARNESS_KINDS.find((each) => each === agent);
  if (kind && name) return [...before, { kind, name }];
  throw new InvalidArgumentError(`It must be ${HARNESS_KINDS.map((each) => `${each}=<name>`).join(" or ")}.`);
}

export function withDataDir(command: Command): Command {
  return command.option("--data-dir <folder>", "use the embedded database in this folder, even if DATABASE_URL is set");
}

export function withDatabase(command: Command): Command {
  const help = "a URL past the transaction pooler in DATABASE_URL (default: DATABASE_DIRECT_URL)";
  return withDataDir(command).option("--database-direct-url <url>", help);
}

export function withSandbox(command: Command, choices: string[]): Command {
  return withDatabase(command)
    .addOption(new Option("--sandbox <kind>", "default: docker if an engine answers, else local").choices(choices))
    .option("--image <tag>", "a Docker image from `turnhold image build` (default: turnhold-sandbox:local)");
}

/** `sent` are the flags that this command passes on to the server. */
export function withUrl(command: Command, sent: string[] = []): Command {
  const help = "go through this server, with the key or token in TURNHOLD_TOKEN";
  return command.addOption(
    new Option("--url <url>", help).conflicts(LOCAL_FLAGS.filter((name) => !sent.includes(name))),
  );
}

export function withAgent(command: Command, sent?: string[]): Command {
  return withUrl(command, sent).option(
    "--agent <agent>",
    `${HARNESS_KINDS.join(" or ")}; through a server, any of its agents`,
  );
}

/** The flags that say what a computer can reach. An environment depends on them. */
export function withReach(command: Command): Command {
  return command
    .addOption(
      new Option("--network <kind>", "the Docker sandbox's network (default: none)").choices(["none", "isolated"]),
    )
    .option("--allow-host <host>", "a host that the sandbox may reach, such as *.example.org; repeatable", repeated)
    .option("--setup-allow-host <host>", "the same for a workspace's set-up command alone", repeated)
    .option(
      "--secret <host=VARIABLE>",
      "send that host the token in this environment variable, which the sandbox never sees; repeatable",
      repeated,
    )
    .option("--setup-secret <host=VARIABLE>", "the same for a workspace's set-up command alone", repeated);
}

export function withGitIdentity(command: Command): Command {
  return command.option(
    "--git-identity <identity>",
    'who the agent\'s commits are by, such as "Ada <ada@example.com>"',
  );
}

export function withAnySandbox(command: Command): Command {
  withReach(withSandbox(command, ["docker", "local", "none"]))
    .option("--allow-push <pattern>", 'the branches that git push may update, such as "bot/*"; repeatable', repeated)
    .option("--require-approval <tool>", 'a tool whose calls wait for an approval, or "*"; repeatable', repeated)
    .option("--max-tokens <count>", "the most tokens that a turn may use", tokenCount);
  return withGitIdentity(command);
}

/** Adds `list` as the default command of `parent`. */
export function listCommand<Flags>(parent: Command, list: (flags: Flags) => Promise<void>): Command {
  return (
    withUrl(withDatabase(parent.command("list", { isDefault: true })))
      .option("--limit <count>", "how many", wholeNumber, 50)
      .option("--page <number>", "which page of so many, from 1", fromOne)
      .option("--json", "print one JSON array")
      // As the default, it is given any word that is no command.
      .allowExcessArguments()
      .action((flags: Flags, { args: [word] }: Command) => {
        const names = parent.commands.map((command) => command.name()).join(", ");
        if (word !== undefined)
          parent.error(`error: unexpected '${word}'. The commands of ${parent.name()} are: ${names}.`);
        return list(flags);
      })
  );
}

export function withWarmSeconds(command: Command): Command {
  return command.option(
    "--warm-seconds <seconds>",
    "how long a computer is kept between turns (default: 300)",
    wholeNumber,
  );
}

/** For a command that goes on with work which another began. */
export function withRepeatedFlags(command: Command): Command {
  return withUrl(withAnySandbox(command))
    .option("--no-require-approval", "let further calls be made unasked")
    .option("--model <name>", "default: the harness's own");
}

export function withTurn(command: Command): Command {
  return withAgent(withAnySandbox(command), ["model", "maxTokens"])
    .option("--session <id>", "the session to continue or begin (default: a new one)")
    .option("--require-session", "fail if that session does not exist, rather than begin it")
    .option("--model <name>", "default: the harness's own")
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .option("--plan", "only read, and pause with a plan for you to approve (in chat, for the first message)")
    .option("--instructions <text>", "added to the agent's own")
    .option("--attach <file>", "a file to go with the (first) message; repeatable", repeated)
    .option("--repo <source>", "what a new session starts from: a git URL, a folder, or a tar or zip file")
    .option("--ref <ref>", "the branch, tag or commit of --repo")
    .option("--setup <command>", "a shell command that runs once, before a new session's first turn")
    .option("--cache", "start from a prepared environment of --repo and --setup, which the first such session builds")
    .option("--refresh <command>", "with --cache, what runs if that is at another commit (default: --setup again)");
}
