import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { TurnholdError } from "../core/errors.js";
import { GUEST_UID } from "../core/layout.js";
import {
  familyOf,
  idsIn,
  isStopped,
  liveThreadsOf,
  type ProcessId,
  readProc,
  signalProcess,
} from "../core/processes.js";
import type { Orphan } from "../harness/harness.js";

const EVERY_OTHER_PROCESS = -1;
const INIT_PROGRAMS = ["docker-init", "tini", "podman-init", "catatonit", "bwrap"];
const ROOT_SERVER = "turnhold-root";
const MAX_COMMAND_CHARS = 4096;

/** After this long, a harness that will not stop is killed. The next turn starts another. */
const STOP_DEADLINE_MS = 2_000;
const VFORK_ROUNDS = 10;
const KILL_DEADLINE_MS = 30_000;

function commandOf(pid: number): string {
  const line = readProc(`${pid}/cmdline`) || readProc(`${pid}/comm`);
  return line.slice(0, MAX_COMMAND_CHARS).replaceAll("\0", " ").trim();
}

/** On AgentCore the computer also holds the root server, which is not the guest's to stop. */
function maySignal(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Every process of the guest's user but init, the guest and those that have exited. */
function liveProcesses(): (ProcessId & { stopped: boolean })[] {
  return idsIn("/proc").flatMap((pid) => {
    if (pid === 1 || pid === process.pid || !maySignal(pid)) return [];
    const threads = liveThreadsOf(pid);
    return threads[0] ? { pid, parent: threads[0].parent, stopped: threads.every(isStopped) } : [];
  });
}

/** The other processes of this computer. */
export class Processes {
  /** Set while all are held: those that had been stopped before, and stay so. */
  #held: Set<number> | undefined;

  private constructor() {}

  /** Refuses outside a computer's own pid namespace: on a host, a signal to -1 reaches all of the user's processes. */
  static ofThisComputer(): Processes {
    const parent = readProc(`${process.ppid}/comm`).trim();
    const contained =
      process.env.TURNHOLD_COMPUTER === "1" &&
      process.getuid?.() === GUEST_UID &&
      (process.ppid === 1 ? INIT_PROGRAMS.includes(parent) : parent === ROOT_SERVER);
    if (contained) return new Processes();
    console.error("This is turnhold's guest. It runs only inside a computer that a sandbox provider has started.");
    process.exit(2);
  }

  /**
   * Ends all that is not the harness or its descendant, and stops what is, until {@link thaw}. From then on no file
   * changes, so a warm computer holds exactly what its checkpoint does.
   */
  async quiesce(harnessPid: number | undefined): Promise<void> {
    const started = performance.now();
    for (let round = 0; ; round++) {
      const waited = performance.now() - started;
      // Stopped first, so that nothing can fork between being listed and being killed.
      signalProcess(EVERY_OTHER_PROCESS, waited < STOP_DEADLINE_MS ? "SIGSTOP" : "SIGKILL");
      const all = liveProcesses();
      const kept = new Set(harnessPid === undefined ? [] : familyOf(harnessPid, all));
      const strays = all.filter(({ pid }) => !kept.has(pid));
      if (strays.length === 0 && all.every(({ stopped }) => stopped)) return;
      for (const { pid } of strays) signalProcess(pid, "SIGKILL");
      if (waited > KILL_DEADLINE_MS) {
        throw new TurnholdError("harness_failed", "A process in the computer would not end. Run the turn again.");
      }
      // A timer takes over a millisecond, and a stop has nearly always landed by the second look.
      await (round === 0 ? setImmediate() : sleep(Math.min(round, 20)));
    }
  }

  get areHeld(): boolean {
    return this.#held !== undefined;
  }

  /** Stops every process and ends none, until {@link release}. */
  async hold(): Promise<void> {
    this.#held ??= new Set(liveProcesses().flatMap(({ pid, stopped }) => (stopped ? pid : [])));
    const deadline = performance.now() + STOP_DEADLINE_MS;
    for (let round = 0; ; round++) {
      signalProcess(EVERY_OTHER_PROCESS, "SIGSTOP");
      const all = liveProcesses();
      // The parent of a vfork cannot stop before its child has gone on, and cannot run before that either.
      const waitsForChild = (pid: number): boolean =>
        all.some(({ parent, stopped }) => parent === pid && stopped) && round > VFORK_ROUNDS;
      if (all.every(({ pid, stopped }) => stopped || waitsForChild(pid))) return;
      if (performance.now() > deadline) throw new TurnholdError("harness_failed", "A process would not stop.");
      await (round === 0 ? setImmediate() : sleep(Math.min(round, 20)));
    }
  }

  release(): void {
    const stay = this.#held;
    this.#held = undefined;
    if (!stay) return;
    const all = liveProcesses();
    const parents = new Map(all.map(({ pid, parent }) => [pid, parent]));
    const depthOf = (pid: number | undefined): number => (pid === undefined ? 0 : 1 + depthOf(parents.get(pid)));
    // Children first: a shell that found its job stopped would give it up.
    const deepestFirst = all.map(({ pid }) => ({ pid, depth: depthOf(pid) })).sort((a, b) => b.depth - a.depth);
    for (const { pid } of deepestFirst) if (!stay.has(pid)) signalProcess(pid, "SIGCONT");
  }

  killAll(): void {
    signalProcess(EVERY_OTHER_PROCESS, "SIGKILL");
  }

  /** The processes that {@link quiesce} would end, without their children. */
  orphans(harnessPid: number | undefined): Orphan[] {
    const all = liveProcesses();
    const roots = all.filter(({ pid, parent }) => pid !== harnessPid && !all.some((other) => other.pid === parent));
    return roots.map(({ pid }) => ({ pid, command: commandOf(pid) }));
  }

  thaw(): void {
    signalProcess(EVERY_OTHER_PROCESS, "SIGCONT");
  }
}
