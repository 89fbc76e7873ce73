import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Socket } from "node:net";
import { TurnholdError } from "../core/errors.js";
import { processTree, signalWithGroup } from "./process-tree.js";

const STDERR_TAIL_CHARS = 2000;
/** How long output may stay open after the exit: an orphan can hold the pipe for ever. */
const DRAIN_MS = 500;
const EXIT_GRACE_MS = 2000;

/** The descriptor on which a harness can read {@link HarnessLaunch.secret}. */
export const SECRET_FD = 3;

export interface HarnessLaunch {
  command: string;
  args: string[];
  cwd: string | undefined;
  env: Record<string, string | undefined>;
  secret?: string;
}

/** A harness's operating-system process: how it starts, how it ends, and what it said when it died. */
export class HarnessProcess {
  readonly child: ChildProcessWithoutNullStreams;
  readonly #name: string;
  readonly #closed: Promise<void>;
  #stderr = "";
  #ending: string | undefined;

  constructor(name: string, { command, args, cwd, env, secret }: HarnessLaunch) {
    this.#name = name;
    // Detached, so that Ctrl-C in a terminal reaches us alone. If we die, the end of its input ends it.
    const stdio = Array<"pipe">(secret === undefined ? SECRET_FD : SECRET_FD + 1).fill("pipe");
    const child = spawn(command, args, { cwd, env, stdio, detached: true });
    this.child = child;
    // A broken pipe means that the process has died, which its exit reports better.
    for (const stream of child.stdio) stream?.on("error", () => {});
    const secretPipe = child.stdio[SECRET_FD];
    if (secretPipe instanceof Socket) secretPipe.end(secret ?? "", () => secretPipe.destroy());
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_TAIL_CHARS);
    });
    child.on("error", (error) => {
      this.#ending ??= `could not be started (${error.message})`;
    });
    child.once("exit", (code, signal) => {
      this.#ending = signal ? `was killed by ${signal}` : `exited with status ${code}`;
      if (child.pid !== undefined) signalWithGroup(child.pid, "SIGKILL");
      const timer = setTimeout(() => {
        for (const stream of child.stdio) stream?.destroy(new Error("The process has exited."));
      }, DRAIN_MS).unref();
      child.once("close", () => clearTimeout(timer));
    });
    this.#closed = new Promise((resolve) => child.once("close", () => resolve()));
  }

  /** Absent once the process has ended. */
  get pid(): number | undefined {
    return this.#ending === undefined ? this.child.pid : undefined;
  }

  /** An idle harness must not keep its host's script from exiting. */
  keepHostAlive(keep: boolean): void {
    const sockets = this.child.stdio.filter((stream) => stream instanceof Socket).filter((socket) => !socket.destroyed);
    for (const handle of [this.child, ...sockets]) handle[keep ? "ref" : "unref"]();
  }

  /** For when the process has stopped talking: waits for its end, and says what that was. */
  async failure(): Promise<TurnholdError> {
    await this.close();
    const said = this.#stderr.trim();
    const detail = said ? `Its last output: ${said}` : "It wrote no error. Try the turn again.";
    return new TurnholdError("harness_failed", `${this.#name} ${this.#ending}. ${detail}`);
  }

  /** Gives the process no chance to write anything more. */
  kill(): Promise<void> {
    const { pid } = this;
    this.keepHostAlive(true);
    if (pid !== undefined) {
      // Stopped first, or it could start a command that the list lacks.
      signalWithGroup(pid, "SIGSTOP");
      for (const member of processTree(pid)) signalWithGroup(member, "SIGKILL");
    }
    return this.#closed;
  }

  /** Lets the process remove its locks and temporary files first. */
  async close(): Promise<void> {
    const { pid } = this;
    this.keepHostAlive(true);
    if (pid === undefined) return this.#closed;
    const [, ...descendants] = processTree(pid);
    signalWithGroup(pid, "SIGCONT");
    this.child.stdin.end();
    const timer = setTimeout(() => void this.kill(), EXIT_GRACE_MS);
    await this.#closed;
    clearTimeout(timer);
    for (const member of descendants) signalWithGroup(member, "SIGKILL");
  }
}
