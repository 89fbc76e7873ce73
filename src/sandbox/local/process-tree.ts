import { setTimeout as sleep } from "node:timers/promises";
import { TurnholdError } from "../../core/errors.js";
import {
  allProcesses,
  familyOf,
  hasExited,
  isStopped,
  liveThreadsOf,
  type ProcessStat,
  processAt,
  signalProcess,
} from "../../core/processes.js";

const DEADLINE_MS = 30_000;
/** A parent in vfork sleeps uninterruptibly until its child runs, so it can never be seen to stop. */
const SLEEPER_GRACE_MS = 200;

/** The processes of one pid namespace, seen from the host: its init adopts every orphan, so all descend from it. */
export class ProcessTree {
  /** Those that the guest had stopped itself, which must stay so when the computer resumes. */
  #stoppedBefore = new Set<number>();

  constructor(private readonly init: ProcessStat) {}

  get state(): "running" | "paused" | "stopped" {
    const now = processAt(this.init.pid);
    if (now?.startedAt !== this.init.startedAt || hasExited(now)) return "stopped";
    return now.state === "T" ? "paused" : "running";
  }

  /** Resolves false, with all running again, if the processes keep waking each other. */
  async pause(): Promise<boolean> {
    if (this.state !== "paused") {
      this.#stoppedBefore = new Set(this.#members().filter((pid) => processAt(pid)?.state === "T"));
    }
    const started = performance.now();
    let still = new Set<number>();
    for (let round = 0; performance.now() - started < DEADLINE_MS; round++) {
      // Done only when a listing made after all were still finds nobody new: until then one may have forked.
      const pids = this.#members();
      if (pids.every((pid) => still.has(pid))) return true;
      for (const pid of pids) signalProcess(pid, "SIGSTOP");
      await sleep(Math.min(round, 20));
      const patient = performance.now() - started < SLEEPER_GRACE_MS;
      still = new Set(
        pids.filter((pid) => liveThreadsOf(pid).every((each) => isStopped(each) || (!patient && each.state === "D"))),
      );
    }
    this.resume();
    return false;
  }

  resume(): void {
    if (this.state !== "paused") return;
    // Children first, so that no shell wakes to find its job stopped.
    for (const pid of this.#members().reverse()) if (!this.#stoppedBefore.has(pid)) signalProcess(pid, "SIGCONT");
    this.#stoppedBefore.clear();
  }

  /** The kernel lets a namespace's init finish dying only after all of its other processes have. */
  async kill(signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + DEADLINE_MS;
    for (let round = 0; this.state !== "stopped"; round++) {
      signalProcess(this.init.pid, "SIGKILL");
      if (performance.now() > deadline) {
        const message = `Process ${this.init.pid} outlives SIGKILL. Look for a hung mount among readOnlyPaths.`;
        throw new TurnholdError("sandbox_unavailable", message);
      }
      await sleep(Math.min(round, 20), undefined, { signal });
    }
  }

  /** Parents before their children. */
  #members(): number[] {
    return this.state === "stopped" ? [] : familyOf(this.init.pid, allProcesses());
  }
}
