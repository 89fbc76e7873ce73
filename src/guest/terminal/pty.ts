import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { type Duplex, PassThrough, type Readable, type Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";
import { firstLine } from "../../core/first-line.js";
import { SCRATCH_DIR, WORKSPACE_DIR } from "../../core/layout.js";
import { allProcesses, familyOf, readProc } from "../../core/processes.js";
import { keptEnvironment } from "../environment.js";
import { exitCodeOf } from "../exec.js";
import { SYSTEM_PATH } from "../files/system-path.js";
import type { KeptTrees } from "../kept-trees.js";
import { RELAY_SCRIPT } from "./relay-script.js";

export interface PtySize {
  cols: number;
  rows: number;
}

/** The history is not in HOME, where each line typed would be an edit, and a password would be kept. */
const SHELL_ENV = { TERM: "xterm-256color", HISTFILE: `${SCRATCH_DIR}/.shell_history`, LESSHISTFILE: "-" };

const findShell = (): string =>
  SYSTEM_PATH.split(":")
    .map((dir) => `${dir}/bash`)
    .find((path) => existsSync(path)) ?? "/bin/sh";

function noPerl(error: unknown): never {
  if (systemCodeOf(error) !== "ENOENT") throw error;
  const remedy = "Install perl in the image, or on the host for LocalSandbox.";
  throw new TurnholdError("dependency_missing", `A terminal needs perl, and the computer has none. ${remedy}`);
}

/** A shell on a pty of its own. */
export class Pty {
  readonly exited: Promise<number>;
  readonly #root: ChildProcess;
  readonly #input: Writable;
  readonly #control: Duplex;
  readonly output: Readable;
  #shellPid = 0;

  private constructor(root: ChildProcess) {
    const [input, output, , control] = root.stdio as unknown as [Writable, Readable, Readable, Duplex];
    for (const stream of [input, output, control]) stream.on("error", () => {});
    this.#root = root;
    this.#input = input;
    this.#control = control;
    // Piped at once: Node discards what nobody is reading when a child exits.
    this.output = output.pipe(new PassThrough());
    this.exited = new Promise((resolve) => root.once("exit", () => resolve(exitCodeOf(root))));
  }

  static async start(trees: KeptTrees, size: PtySize, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Pty> {
    const shell = findShell();
    const variables = Object.entries({ ...keptEnvironment(env), ...SHELL_ENV, SHELL: shell });
    const args = [`${size.cols}`, `${size.rows}`, WORKSPACE_DIR, shell, ...variables.map((pair) => pair.join("="))];
    // Never the shell's environment: PERL5OPT or a locale could change what the script does.
    const options = { cwd: "/", env: { PATH: SYSTEM_PATH }, stdio: Array(4).fill("pipe"), detached: true };
    const root = await trees.start(() => spawn("perl", ["-e", RELAY_SCRIPT, ...args], options), signal).catch(noPerl);
    const pty = new Pty(root);
    const complaint = text(root.stderr as Readable).catch(() => "");
    pty.#shellPid = Number(await firstLine(pty.#control, 16));
    pty.#control.resume();
    if (pty.#shellPid) return pty;
    const cause = (await complaint).trim() || "its process was killed";
    throw new TurnholdError("harness_failed", `The computer could not start a terminal (${cause}). Try again.`);
  }

  /** A command has the terminal, and not the shell. */
  get hasForegroundJob(): boolean {
    const stat = readProc(`${this.#shellPid}/stat`);
    const foregroundGroup = Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[5]);
    return this.#isRunning && foregroundGroup > 0 && foregroundGroup !== this.#shellPid;
  }

  /** Nothing runs in it but the shell. */
  get isIdle(): boolean {
    return !this.#isRunning || familyOf(this.#root.pid as number, allProcesses()).length <= 2;
  }

  get #isRunning(): boolean {
    return this.#root.exitCode === null && this.#root.signalCode === null;
  }

  /** Rejects if the shell has gone. */
  write(bytes: Buffer): Promise<void> {
    return new Promise((resolve, reject) => this.#input.write(bytes, (error) => (error ? reject(error) : resolve())));
  }

  resize({ cols, rows }: PtySize): void {
    const size = Buffer.alloc(4);
    size.writeUInt16BE(rows, 0);
    size.writeUInt16BE(cols, 2);
    if (!this.#control.writableNeedDrain) this.#control.write(size);
  }

  /** As when a window is closed. A shell that ignores that is killed. */
  hangUp(): void {
    this.resize({ cols: 0, rows: 0 });
  }
}
