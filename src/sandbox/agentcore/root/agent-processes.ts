import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { GUEST_UID } from "../../../core/layout.js";
import { idsIn, readProc, signalProcess } from "../../../core/processes.js";

const STOP_DEADLINE_MS = 3_000;
const KILL_DEADLINE_MS = 10_000;

interface Thread {
  pid: number;
  stopped: boolean;
  /** Changes if the thread runs at all: it counts the times that it has left a CPU. */
  mark: string;
}

function hasStopPending(status: string): boolean {
  const pending = BigInt(`0x${/\nShdPnd:\t(\w+)/.exec(status)?.[1] ?? 0}`);
  return ((pending >> BigInt(constants.signals.SIGSTOP - 1)) & 1n) === 1n;
}

/** Every live thread of uid 1000: the guest, whatever imitates it, and all that they started. */
export function agentThreads(): Thread[] {
  return idsIn("/proc").flatMap((pid) => {
    if (!readProc(`${pid}/status`).includes(`\nUid:\t${GUEST_UID}\t`)) return [];
    return idsIn(`/proc/${pid}/task`).flatMap((id) => {
      const status = readProc(`${pid}/task/${id}/status`);
      const state = /\nState:\t(.)/.exec(status)?.[1] ?? "X";
      const switches = status.match(/(?<=ctxt_switches:\t)\d+/g);
      // A shell that waits in vfork for its stopped child cannot take the signal, nor run again before it does.
      const stopped = "Tt".includes(state) || (state === "D" && hasStopPending(status));
      return "ZX".includes(state) ? [] : { pid, stopped, mark: `${id}:${switches}` };
    });
  });
}

const pidsOf = (threads: Thread[]): Set<number> => new Set(threads.map(({ pid }) => pid));
const marksOf = (threads: Thread[]): string => threads.map(({ mark, stopped }) => mark + stopped).join(" ");

function signalAll(pids: Iterable<number>, signal: NodeJS.Signals): void {
  for (const pid of pids) signalProcess(pid, signal);
}

export async function killAgentProcesses(): Promise<void> {
  const deadline = performance.now() + KILL_DEADLINE_MS;
  for (let round = 0; performance.now() < deadline; round++) {
    const pids = pidsOf(agentThreads());
    if (pids.size === 0) return;
    signalAll(pids, "SIGKILL");
    await sleep(Math.min(round, 20));
  }
}

/** All of uid 1000's processes, stopped. A program can arrange to be woken by a signal, but not unnoticed. */
export class Freeze {
  /** Lets them run again. */
  readonly end: () => void;
  readonly #marks: string;

  private constructor(marks: string, wake: () => void) {
    this.#marks = marks;
    this.end = wake;
  }

  /** Undefined, with all running again, if they would not stay stopped. */
  static async begin(): Promise<Freeze | undefined> {
    const stoppedBefore = pidsOf(agentThreads().filter(({ stopped }) => stopped));
    const wake = (): void => {
      const ours = [...pidsOf(agentThreads())].filter((pid) => !stoppedBefore.has(pid));
      // The youngest first, so that no shell wakes to find its job stopped.
      signalAll(ours.reverse(), "SIGCONT");
    };
    const deadline = performance.now() + STOP_DEADLINE_MS;
    let before: string | undefined;
    for (let round = 1; performance.now() < deadline; round++) {
      const threads = agentThreads();
      const running = pidsOf(threads.filter(({ stopped }) => !stopped));
      // Twice the same: until then one may have forked, or not yet have left its CPU.
      if (running.size === 0 && marksOf(threads) === before) return new Freeze(before, wake);
      before = marksOf(threads);
      signalAll(running, "SIGSTOP");
      await sleep(Math.min(round, 20));
    }
    wake();
    return undefined;
  }

  get intact(): boolean {
    return marksOf(agentThreads()) === this.#marks;
  }
}
