import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { systemCodeOf, TurnholdError, warn } from "../../core/errors.js";
import { gitAuthorization } from "../../core/git-token.js";
import { type GitListener, GitMessages } from "./git-messages.js";

/** What git needs in order to find its helpers and its way out. No key of the process's is among them. */
const INHERITED =
  /^(PATH|HOME|XDG_CONFIG_HOME|TMPDIR|SSH_AUTH_SOCK|GIT_SSH_COMMAND|GIT_SSL_CA(INFO|PATH)|SSL_CERT_(FILE|DIR)|(https?|all|no)_proxy)$/i;

const SETTINGS = {
  "core.hooksPath": "/dev/null",
  "core.fsmonitor": "false",
  "core.attributesFile": "/dev/null",
  // The reflog would record where the repository was fetched from, and by whom.
  "core.logAllRefUpdates": "false",
  // A redirect would take the token to another address than the one that the operator allowed.
  "http.followRedirects": "false",
  "http.lowSpeedLimit": "1",
  "http.lowSpeedTime": "60",
  // Git would otherwise hold a small pack's objects in memory as they come, where their size cannot be watched.
  "fetch.unpackLimit": "1",
  "gc.auto": "0",
  "maintenance.auto": "false",
};

/** More than the names of a workspace's files take. A server could list refs without end. */
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;

export interface Git {
  (...args: string[]): Promise<Buffer>;
  /** With this standard input, in Latin-1. */
  fed(input: string, ...args: string[]): Promise<Buffer>;
  /** For output of any length. If `read` fails, git is ended. */
  stream<Result>(args: string[], read: (output: Readable) => Promise<Result>, input?: string): Promise<Result>;
}

/** Git ran, and exited with an error. */
class GitFailure extends Error {}

async function whole(output: Readable): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of output) {
    size += piece.length;
    if (size > MAX_OUTPUT_BYTES) throw new Error("it lists too many names");
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

/** Any other command comes to an end by itself. */
const DOWNLOADS = new Set<string | undefined>(["fetch", "clone", "ls-remote"]);

/** Kills a process group if this process dies first, since nothing would bound its download then. Returns the release. */
function tether(group: number): () => void {
  const script = 'read -r _ || kill -s KILL -- "-$0"';
  const watcher = spawn("/bin/sh", ["-c", script, String(group)], {
    env: {},
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.on("error", (error) => warn("Could not tie git to this process", error));
  return () => void watcher.kill("SIGKILL");
}

/** For any git that the host starts. */
export function hostGitEnvironment(): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  return { ...Object.fromEntries(inherited), GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
}

/** Runs git in `cwd` with none of the machine's or the user's configuration, so that no filter, helper or hook runs. */
export function gitIn(
  cwd: string,
  signal: AbortSignal | undefined,
  settings: Record<string, string> = {},
  variables: Record<string, string | undefined> = {},
  listener: GitListener = {},
): Git {
  // In the environment, where other users of the machine cannot read a token as they can an argument.
  const config = Object.entries({ ...SETTINGS, ...settings });
  const env = {
    ...hostGitEnvironment(),
    ...Object.fromEntries(
      config.flatMap(([key, value], at) => [
        [`GIT_CONFIG_KEY_${at}`, key],
        [`GIT_CONFIG_VALUE_${at}`, value],
      ]),
    ),
    GIT_CONFIG_COUNT: String(config.length),
    GIT_ALLOW_PROTOCOL: "https:http:ssh:file",
    GIT_TERMINAL_PROMPT: "0",
    GIT_OPTIONAL_LOCKS: "0",
    GIT_ATTR_NOSYSTEM: "1",
    GIT_DEFAULT_REF_FORMAT: "files",
    LC_ALL: "C",
    ...variables,
  };
  const stream: Git["stream"] = async (args, read, input = "") => {
    signal?.throwIfAborted();
    // In a process group of its own, so that an abort ends its transport too.
    const child = spawn("git", args, { cwd, env, detached: true, stdio: "pipe" });
    // If git leaves without reading it all, its exit code says why.
    child.stdin.on("error", () => {}).end(input, "latin1");
    if (child.pid && DOWNLOADS.has(args[0])) child.once("close", tether(child.pid));
    const kill = (): void => {
      try {
        if (child.pid) process.kill(-child.pid, "SIGKILL");
      } catch {
        // It has just ended.
      }
    };
    const messages = new GitMessages(listener);
    child.stderr.on("data", (bytes: Buffer) => messages.write(bytes));
    signal?.addEventListener("abort", kill);
    const closed = once(child, "close");
    const reading = read(child.stdout).catch(async (error: unknown) => {
      kill();
      child.stdout.destroy();
      await closed;
      throw error;
    });
    try {
      const [[code], output] = await Promise.all([closed, reading]);
      signal?.throwIfAborted();
      if (code !== 0) throw new GitFailure(messages.end() || `git ${args[0]} failed`);
      return output;
    } catch (error) {
      if (systemCodeOf(error) !== "ENOENT") throw error;
      throw new TurnholdError(
        "dependency_missing",
        "Starting a session from a repository needs git on this host. Install it.",
      );
    } finally {
      signal?.removeEventListener("abort", kill);
    }
  };
  const fed: Git["fed"] = (input, ...args) => stream(args, whole, input);
  return Object.assign((...args: string[]) => stream(args, whole), { stream, fed });
}

/** For a command that asks a server. The token is only ever in git's environment, and is taken out of what git says. */
export function gitWithToken(
  cwd: string,
  signal: AbortSignal | undefined,
  listener: GitListener,
  variables: Record<string, string> = {},
): Git {
  const { token } = listener;
  const settings: Record<string, string> = token
    ? { "http.extraHeader": `Authorization: ${gitAuthorization(token)}` }
    : {};
  return gitIn(cwd, signal, settings, variables, listener);
}

/** Lines in Latin-1, a character for each byte, since names need not be UTF-8. */
export const linesOf = (output: Buffer, end = "\n"): string[] => output.toString("latin1").split(end).slice(0, -1);

export const textOf = (output: Buffer): string => output.toString("latin1").replace(/\n$/, "");

/** What a command printed, or undefined if git's answer was to fail. */
export function attempted(command: Promise<Buffer>): Promise<string | undefined> {
  return command.then(textOf, (error: unknown) => {
    if (error instanceof GitFailure) return undefined;
    throw error;
  });
}

export interface GitObject {
  id: string;
  type: string;
  size: number;
}

function objectOf(line: string): GitObject | undefined {
  const [, id, type = "", size] = /^(\w+) (\w+) (\d+)$/.exec(line) ?? [];
  return id ? { id, type, size: Number(size) } : undefined;
}

/** The object that each name stands for, if the repository has it. */
export async function lookUp(git: Git, names: string[]): Promise<(GitObject | undefined)[]> {
  if (names.length === 0) return [];
  const lines = names.map((name) => (name.includes("\n") ? "-\n" : `${name}\n`));
  return linesOf(await git.fed(lines.join(""), "cat-file", "--batch-check")).map(objectOf);
}

/** Small objects that are known to exist, with their content in Latin-1. */
export async function readObjects(git: Git, ids: string[]): Promise<(GitObject & { body: string })[]> {
  const output = (await git.fed(ids.map((id) => `${id}\n`).join(""), "cat-file", "--batch")).toString("latin1");
  let at = 0;
  return ids.map((id) => {
    const start = output.indexOf("\n", at) + 1;
    const object = objectOf(output.slice(at, start - 1));
    if (!object) throw new Error(`its object ${id} is missing`);
    at = start + object.size + 1;
    return { ...object, body: output.slice(start, at - 1) };
  });
}
