import { TurnholdError } from "../../core/errors.js";
import { HOME_DIR, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../../core/layout.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import type { ExecCall, ExecReply } from "../../guest/protocol/messages.js";
import { progressTo } from "../../queue/workspace-progress.js";
import { GitMessages } from "../../workspace/sources/git-messages.js";
import type { SandboxTurn } from "../sandboxed-agent.js";

const TIMEOUT_MINUTES = 15;
const MAX_OUTPUT_BYTES = 16 * 2 ** 20;
const MAX_ERROR_CHARACTERS = 1000;

/** Arguments outrank every file of settings. */
const SETTINGS = [
  ...["core.hooksPath=/dev/null", "core.fsmonitor=", "core.splitIndex=false", "core.quotePath=false"],
  ...["commit.gpgSign=false", "push.gpgSign=false", "log.showSignature=false", "i18n.commitEncoding=UTF-8"],
  ...["gc.auto=0", "maintenance.auto=false", "submodule.recurse=false", "rerere.enabled=false", "color.ui=false"],
];

const VARIABLES = {
  ...{ GIT_EDITOR: ":", GIT_TERMINAL_PROMPT: "0", GIT_ASKPASS: "", GIT_NO_REPLACE_OBJECTS: "1" },
  ...{ GIT_OPTIONAL_LOCKS: "0", LC_ALL: "C", LANGUAGE: "" },
};

const WRITABLE = [HOME_DIR, WORKSPACE_DIR, SCRATCH_DIR, RUNTIME_DIR];

export interface CommandOptions {
  /** In Latin-1, a character for each byte. */
  input?: string;
  env?: Record<string, string>;
}

export interface CommandOutcome {
  ok: boolean;
  /** In Latin-1, since names need not be UTF-8. */
  output: string;
  /** The end of what it complained of, on one line. */
  complaint: string;
}

interface GitPlace {
  /** The image's git. */
  program: string;
  /** The folders of the PATH that the agent cannot write to. */
  imagePath: string;
  dir: string;
  env: Record<string, string>;
}

function outcomeOf(what: string, { exitCode, stdout, stderr, timedOut, truncated }: ExecReply): CommandOutcome {
  if (timedOut) throw gitFailed(what, `it took over ${TIMEOUT_MINUTES} minutes`);
  if (truncated) throw gitFailed(what, `it printed over ${MAX_OUTPUT_BYTES >> 20} MiB`);
  const said = Buffer.from(stderr, "base64").toString().trim().replace(/\s+/g, " ");
  const complaint = said.slice(-MAX_ERROR_CHARACTERS) || `it exited with ${exitCode}`;
  return { ok: exitCode === 0, output: Buffer.from(stdout, "base64").toString("latin1"), complaint };
}

export function gitFailed(what: string, why: string): TurnholdError {
  if (/No space left on device/.test(why))
    return new TurnholdError(
      "workspace_full",
      `The workspace had no room for ${what}. Have a turn delete files, or give the sandbox a larger workspace.`,
    );
  return new TurnholdError(
    "git_failed",
    `In the computer, ${what} failed (${why}). The session is unchanged. Have a turn mend the repository, or rewind the session.`,
  );
}

/** The image's git, in one repository of a computer, with no hook, monitor, signing or editor. */
export class ComputerGit {
  readonly turn: SandboxTurn;
  readonly #place: GitPlace;

  private constructor(turn: SandboxTurn, place: GitPlace) {
    this.turn = turn;
    this.#place = place;
  }

  /** In the workspace. */
  static async open(turn: SandboxTurn): Promise<ComputerGit> {
    const shell = new ComputerGit(turn, { program: "", imagePath: "", dir: WORKSPACE_DIR, env: {} });
    const imagePath = (await shell.sh('printf %s "$PATH"'))
      .split(":")
      .filter((dir) => dir.startsWith("/") && !WRITABLE.some((area) => `${dir}/`.startsWith(`${area}/`)))
      .join(":");
    const program = await shell.sh("PATH=$1; command -v git || :", [imagePath]);
    if (!program) throw new TurnholdError("git_failed", "The sandbox's image has no git. Add git 2.32 or later to it.");
    return new ComputerGit(turn, { program, imagePath, dir: WORKSPACE_DIR, env: {} });
  }

  /** The work tree's absolute path. */
  get dir(): string {
    return this.#place.dir;
  }

  get imagePath(): string {
    return this.#place.imagePath;
  }

  /** In another work tree, or with more variables. */
  with({ dir = this.dir, env }: { dir?: string; env?: Record<string, string> }): ComputerGit {
    return new ComputerGit(this.turn, { ...this.#place, dir, env: { ...this.#place.env, ...env } });
  }

  /** For a command that may fail. */
  async attempt(args: string[], options: CommandOptions = {}): Promise<CommandOutcome> {
    return this.#exec(`git ${args[0]}`, this.#call(this.#argv(args), options));
  }

  /** What it printed, without the last line's end. */
  async run(args: string[], options?: CommandOptions): Promise<string> {
    const { ok, output, complaint } = await this.attempt(args, options);
    if (!ok) throw gitFailed(`git ${args[0]}`, complaint);
    return output.replace(/\n$/, "");
  }

  /** Lines, or with `-z` among the arguments, what NULs end. */
  async list(args: string[], options?: CommandOptions): Promise<string[]> {
    return (await this.run(args, options)).split(args.includes("-z") ? "\0" : "\n").filter(Boolean);
  }

  /** What it printed, or undefined if git's answer was to fail. */
  async ask(args: string[]): Promise<string | undefined> {
    const { ok, output } = await this.attempt(args);
    return ok ? output.replace(/\n$/, "") : undefined;
  }

  /** Its absolute path. That of a submodule is within its superproject's. */
  async gitDir(): Promise<string> {
    return fromLatin1(await this.run(["rev-parse", "--absolute-git-dir"]));
  }

  commitOf(name: string): Promise<string | undefined> {
    return this.ask(["rev-parse", "--quiet", "--verify", "--end-of-options", `${name}^{commit}`]);
  }

  /** Those of these ids that are commits here, each once. */
  async commitsAmong(ids: (string | null | undefined)[]): Promise<string[]> {
    const input = [...new Set(ids)].map((id) => (id ? `${id}\n` : "")).join("");
    const lines = input ? await this.list(["cat-file", "--batch-check=%(objectname) %(objecttype)"], { input }) : [];
    return lines.flatMap((line) => /^(\w+) commit$/.exec(line)?.[1] ?? []);
  }

  /** False too for a commit that the repository lacks. */
  async contains(descendant: string, ancestor: string): Promise<boolean> {
    return descendant === ancestor || (await this.attempt(["merge-base", "--is-ancestor", ancestor, descendant])).ok;
  }

  /** For a command that tells of its progress, which the run shows once it takes long. */
  async watch(args: string[]): Promise<Omit<CommandOutcome, "output">> {
    const { attempt, computer } = this.turn;
    const call = this.#call(["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", ...this.#argv(args)], {});
    const messages = new GitMessages({ onProgress: progressTo(attempt.report) });
    const onOutput = async (text: string): Promise<void> => messages.write(Buffer.from(text));
    const reply = await computer.guest.execStreaming(call, onOutput, attempt.signal);
    const { ok, complaint } = outcomeOf(`git ${args[0]}`, reply);
    return { ok, complaint: messages.end() || complaint };
  }

  /** A fixed script of the image's own programs, for what git has no command for. */
  async sh(script: string, args: string[] = [], input = ""): Promise<string> {
    const env: Record<string, string> = this.imagePath ? { PATH: this.imagePath } : {};
    const what = "a step around git";
    const call = this.#call(["/bin/sh", "-ec", script, "sh", ...args], { input, env });
    const { ok, output, complaint } = await this.#exec(what, call);
    if (!ok) throw gitFailed(what, complaint);
    return output.replace(/\n$/, "");
  }

  #argv(args: string[]): string[] {
    return [this.#place.program, ...SETTINGS.flatMap((setting) => ["-c", setting]), ...args];
  }

  #call(argv: string[], { input = "", env }: CommandOptions): ExecCall {
    const { dir } = this.#place;
    return {
      argv,
      cwd: dir,
      env: { ...VARIABLES, GIT_DIR: `${dir}/.git`, GIT_WORK_TREE: dir, ...this.#place.env, ...env },
      stdin: Buffer.from(input, "latin1").toString("base64"),
      timeoutMs: TIMEOUT_MINUTES * 60_000,
      maxOutputBytes: MAX_OUTPUT_BYTES,
    };
  }

  async #exec(what: string, call: ExecCall): Promise<CommandOutcome> {
    const { attempt, computer } = this.turn;
    return outcomeOf(what, await computer.guest.exec(call, attempt.signal));
  }
}
