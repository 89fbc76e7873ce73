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
import { KeptTrees } from "./kept-trees.js";

const EVERY_OTHER_PROCESS = -1;
const INIT_PROGRAMS = ["docker-init", "tini", "podman-init", "catatonit", "bwrap"];
const ROOT_SERVER = "turnhold-root";
const MAX_COMMAND_CHARS = 4096;

/** After this long, a harness that will not stop is killed. The next turn starts another. */
const STOP_DEADLINE_MS = 2_000;
const VFORK_ROUNDS = 10;
const KILL_ROUNDS = 10;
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
  /** Services and terminals. They are no strays, and stop only for as long as the files must not change. */
  readonly kept = new KeptTrees();
  /** Set while all are held. `stay` had been stopped before, and stay so. */
  #held: { stay: Set<number>; kept: Disposable } | undefined;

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
   * Ends all that is not kept, the harness or its descendant, and stops the harness with those, until {@link thaw}.
   * From then on only the kept trees change files. It ends a hold too.
   */
  quiesce(harnessPid: number | undefined): Promise<void> {
    return this.kept.whileStopped(async () => {
      await this.#endStrays(harnessPid);
      this.#held?.kept[Symbol.dispose]();
      this.#held = undefined;
    });
  }

  async #endStrays(harnessPid: number | undefined): Promise<void> {
    const started = performance.now();
    for (let round = 0; ; round++) {
      const waited = performance.now() - started;
      // Stopped first, so that nothing can fork between being listed and being killed.
      const isLate = waited >= STOP_DEADLINE_MS;
      if (isLate) this.killAll();
      signalProcess(EVERY_OTHER_PROCESS, "SIGSTOP");
      const all = liveProcesses();
      const harness = new Set(harnessPid === undefined ? [] : familyOf(harnessPid, all));
      const strays = all.filter(
        ({ pid, stopped }) => (isLate && !stopped) || !(harness.has(pid) || this.kept.has(pid)),
      );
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
  hold(): Promise<void> {
    return this.kept.whileStopped(async () => {
      this.#held ??= {
        kept: await this.kept.stop(),
        stay: new Set(liveProcesses().flatMap(({ pid, stopped }) => (stopped ? pid : []))),
      };
      await this.#stopAll();
    });
  }

  async #stopAll(): Promise<void> {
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
    const held = this.#held;
    this.#held = undefined;
    if (!held) return;
    const all = this.#notKept();
    const parents = new Map(all.map(({ pid, parent }) => [pid, parent]));
    const depthOf = (pid: number | undefined): number => (pid === undefined ? 0 : 1 + depthOf(parents.get(pid)));
    // Children first: a shell that found its job stopped would give it up.
    const deepestFirst = all.map(({ pid }) => ({ pid, depth: depthOf(pid) })).sort((a, b) => b.depth - a.depth);
    for (const { pid } of deepestFirst) if (!held.stay.has(pid)) signalProcess(pid, "SIGCONT");
    held.kept[Symbol.dispose]();
  }

  /** Spares the kept trees. */
  killAll(): void {
    if (this.kept.isEmpty) {
      signalProcess(EVERY_OTHER_PROCESS, "SIGKILL");
      return;
    }
    const killed = new Set<number>();
    // What forks faster than this is left to the next quiesce.
    for (let round = 0; round < KILL_ROUNDS; round++) {
      const found = this.#notKept().filter(({ pid }) => !killed.has(pid));
      if (found.length === 0) return;
      // The guest's own children first: a harness that saw its command die would write that down.
      found.sort((a, b) => Number(b.parent === process.pid) - Number(a.parent === process.pid));
      for (const { pid } of found) signalProcess(pid, "SIGKILL");
      for (const { pid } of found) killed.add(pid);
    }
  }

  /** The processes that {@link quiesce} would end, without their children. */
  orphans(harnessPid: number | undefined): Orphan[] {
    const all = this.#notKept();
    const roots = all.filter(({ pid, parent }) => pid !== harnessPid && !all.some((other) => other.pid === parent));
    return roots.map(({ pid }) => ({ pid, command: commandOf(pid) }));
  }

  thaw(): void {
    if (this.kept.isEmpty) signalProcess(EVERY_OTHER_PROCESS, "SIGCONT");
    else for (const { pid } of this.#notKept().reverse()) signalProcess(pid, "SIGCONT");
  }

  #notKept(): ProcessId[] {
    return liveProcesses().filter(({ pid }) => !this.kept.has(pid));
  }
}
