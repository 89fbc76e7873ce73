import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";

const DEADLINE_MS = 30_000;
/** A parent in vfork sleeps uninterruptibly until its child runs, so it can never be seen to stop. */
const SLEEPER_GRACE_MS = 200;

export interface HostProcess {
  pid: number;
  parent: number;
  name: string;
  state: string;
  /** With the pid, this names one process for ever. */
  startedAt: string;
}

/** Empty for a process that has ended, or is another user's. Any other failure must not pass for that. */
function ifThere<Value>(read: () => Value, otherwise: Value): Value {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(systemCodeOf(error) ?? "")) return otherwise;
    throw error;
  }
}

export const readProc = (path: string): string => ifThere(() => readFileSync(`/proc/${path}`, "utf8"), "");
export const pidNamespaceOf = (pid: number | "self"): string => ifThere(() => readlinkSync(`/proc/${pid}/ns/pid`), "");

function numbersIn(dir: string): number[] {
  return ifThere(() => readdirSync(dir), [])
    .map(Number)
    .filter(Number.isInteger);
}

export function processAt(pid: number, path = `${pid}`): HostProcess | undefined {
  const stat = readProc(`${path}/stat`);
  const nameEnd = stat.lastIndexOf(")");
  const fields = stat.slice(nameEnd + 2).split(" ");
  const [state, parent, startedAt] = [fields[0], Number(fields[1]), fields[19]];
  if (!state || !startedAt) return undefined;
  return { pid, parent, state, startedAt, name: stat.slice(stat.indexOf("(") + 1, nameEnd) };
}

export function allProcesses(): HostProcess[] {
  return numbersIn("/proc").flatMap((pid) => processAt(pid) ?? []);
}

function threadStates(pid: number): string[] {
  return numbersIn(`/proc/${pid}/task`).map((thread) => processAt(pid, `${pid}/task/${thread}`)?.state ?? "X");
}

const isStill = (state: string): boolean => "TtZX".includes(state);

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (systemCodeOf(error) !== "ESRCH") throw error;
  }
}

/** The processes of one pid namespace, seen from the host: its init adopts every orphan, so all descend from it. */
export class ProcessTree {
  /** Those that the guest had stopped itself, which must stay so when the computer resumes. */
  #stoppedBefore = new Set<number>();

  constructor(private readonly init: HostProcess) {}

  get state(): "running" | "paused" | "stopped" {
    const now = processAt(this.init.pid);
    if (now?.startedAt !== this.init.startedAt || "ZX".includes(now.state)) return "stopped";
    return now.state === "T" ? "paused" : "running";
  }

  /** Resolves false, with all running again, if the processes keep waking each other. */
  async pause(): Promise<boolean> {
    if (this.state !== "paused") {
      const stopped = this.#members().filter(({ state }) => state === "T");
      this.#stoppedBefore = new Set(stopped.map(({ pid }) => pid));
    }
    const started = performance.now();
    let still = new Set<number>();
    for (let round = 0; performance.now() - started < DEADLINE_MS; round++) {
      // Done only when a listing made after all were still finds nobody new: until then one may have forked.
      const pids = this.#members().map(({ pid }) => pid);
      if (pids.every((pid) => still.has(pid))) return true;
      for (const pid of pids) send(pid, "SIGSTOP");
      await sleep(Math.min(round, 20));
      const patient = performance.now() - started < SLEEPER_GRACE_MS;
      still = new Set(
        pids.filter((pid) => threadStates(pid).every((each) => isStill(each) || (!patient && each === "D"))),
      );
    }
    this.resume();
    return false;
  }

  resume(): void {
    if (this.state !== "paused") return;
    // Children first, so that no shell wakes to find its job stopped.
    for (const { pid } of this.#members().reverse()) if (!this.#stoppedBefore.has(pid)) send(pid, "SIGCONT");
    this.#stoppedBefore.clear();
  }

  /** The kernel lets a namespace's init finish dying only after all of its other processes have. */
  async kill(signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + DEADLINE_MS;
    for (let round = 0; this.state !== "stopped"; round++) {
      send(this.init.pid, "SIGKILL");
      if (performance.now() > deadline) {
        const message = `Process ${this.init.pid} outlives SIGKILL. Look for a hung mount among readOnlyPaths.`;
        throw new TurnholdError("sandbox_unavailable", message);
      }
      await sleep(Math.min(round, 20), undefined, { signal });
    }
  }

  /** Parents before their children. */
  #members(): HostProcess[] {
    if (this.state === "stopped") return [];
    const children = new Map<number, HostProcess[]>();
    for (const each of allProcesses()) {
      const siblings = children.get(each.parent);
      if (siblings) siblings.push(each);
      else children.set(each.parent, [each]);
    }
    const members = new Set([this.init]);
    for (const { pid } of members) for (const child of children.get(pid) ?? []) members.add(child);
    return [...members];
  }
}
