import type { ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { allProcesses, familyOf, isStopped, liveThreadsOf, processAt, signalProcess } from "../core/processes.js";

/** How long a process's children wait for it to stop. The parent of a vfork cannot, if its child is stopped. */
const PATIENCE_MS = 500;
const STOP_DEADLINE_MS = 2_000;
const QUICK_LOOKS = 8;
const END_POLL_MS = 20;

const hasStopped = (pid: number): boolean => liveThreadsOf(pid).every(isStopped);
const isAlive = (child: ChildProcess): boolean => child.exitCode === null && child.signalCode === null;

async function untilStopped(pids: number[]): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let look = 0; !pids.every(hasStopped) && performance.now() < deadline; look++)
    await (look < QUICK_LOOKS ? setImmediate() : sleep(1));
}

/** The trees of processes that outlive a turn: those of services and terminals. */
export class KeptTrees {
  readonly #roots = new Set<number>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** How many callers need them stopped. */
  #stops = 0;
  #stopping: Promise<void> | undefined;
  /** Such as a job after Ctrl-Z. These stay stopped. */
  readonly #stoppedBefore = new Set<number>();
  #sleep: Promise<Disposable> | undefined;

  get isEmpty(): boolean {
    return this.#roots.size === 0;
  }

  /** Parents before their children. */
  get pids(): number[] {
    const all = this.isEmpty ? [] : allProcesses();
    return [...this.#roots].flatMap((root) => familyOf(root, all));
  }

  get areAsleep(): boolean {
    return this.#sleep !== undefined;
  }

  /**
   * Calls `spawn` once no capture is under way and the computer is awake, and keeps the child with its descendants.
   * The child must be a subreaper (see `BECOME_SUBREAPER`) and outlive them: what it leaves behind are strays.
   */
  async start<Child extends ChildProcess>(spawn: () => Child, signal?: AbortSignal): Promise<Child> {
    while (this.#stops > 0) await once(this.#events, "resumed", { signal });
    signal?.throwIfAborted();
    const child = spawn();
    const { pid } = child;
    if (pid === undefined) throw (await once(child, "error"))[0];
    this.#roots.add(pid);
    return child.once("exit", () => this.#roots.delete(pid));
  }

  /**
   * Signals the root's descendants, kills those that are left after `graceMs`, and resolves once the root has exited.
   * Time for which they are stopped does not count.
   */
  async end(root: ChildProcess, signal: NodeJS.Signals, graceMs: number): Promise<void> {
    const exited = new Promise((resolve) => root.once("exit", resolve));
    for (let waited = 0, asked = false; isAlive(root); waited += END_POLL_MS) {
      while (this.#stops > 0 && isAlive(root)) await Promise.race([exited, once(this.#events, "resumed")]);
      if (!isAlive(root)) return;
      if (!asked || waited >= graceMs) {
        const family = familyOf(root.pid as number, allProcesses());
        // The root goes last, so that none of the others can slip out of the tree.
        const targets = waited >= graceMs + PATIENCE_MS && family.length === 1 ? family : family.slice(1);
        for (const pid of targets) signalProcess(pid, waited < graceMs ? signal : "SIGKILL");
        // A process that is stopped would not see the signal.
        for (const pid of family.reverse()) signalProcess(pid, "SIGCONT");
        asked ||= targets.length > 0;
      }
      await Promise.race([exited, sleep(END_POLL_MS)]);
    }
  }

  /** Makes strays of them all. */
  disown(): void {
    this.#roots.clear();
  }

  /** Asks the kernel at each step, since a listing of running processes may lack a parent that has just exited. */
  has(pid: number): boolean {
    for (let at = pid; at > 1 && at !== process.pid && !this.isEmpty; ) {
      if (this.#roots.has(at)) return true;
      const parent = processAt(at)?.parent;
      if (parent === undefined && at === pid) return false;
      at = parent ?? pid;
    }
    return false;
  }

  /** Stops them until the result is disposed of, and starts none meanwhile. */
  async stop(): Promise<Disposable> {
    this.#stops++;
    const stop = { [Symbol.dispose]: (): void => this.#resume() };
    this.#stopping ??= this.#stopAll();
    await this.#stopping.catch((error: unknown) => {
      this.#resume();
      throw error;
    });
    return stop;
  }

  async whileStopped<Result>(work: () => Promise<Result> | Result): Promise<Result> {
    const stop = await this.stop();
    try {
      return await work();
    } finally {
      stop[Symbol.dispose]();
    }
  }

  async setAwake(awake: boolean): Promise<void> {
    const before = this.#sleep;
    this.#sleep = awake ? undefined : (before ?? this.stop());
    if (awake) (await before)?.[Symbol.dispose]();
    else await this.#sleep;
  }

  /** A generation at a time: a shell that saw its job stop would give it up, and take the terminal back. */
  async #stopAll(): Promise<void> {
    const seen = new Set<number>();
    const deadline = performance.now() + STOP_DEADLINE_MS;
    while (!this.isEmpty && performance.now() < deadline) {
      const all = allProcesses();
      // Done only when a listing made after all had stopped finds nobody new: until then one may have forked.
      const found = all.filter(({ pid, parent }) => !seen.has(pid) && (this.#roots.has(pid) || seen.has(parent)));
      if (found.length === 0) return;
      for (let generation = found.map(({ pid }) => pid); generation.length > 0; ) {
        for (const pid of generation) {
          seen.add(pid);
          if (hasStopped(pid)) this.#stoppedBefore.add(pid);
          else signalProcess(pid, "SIGSTOP");
        }
        await untilStopped(generation);
        generation = all.flatMap(({ pid, parent }) => (seen.has(parent) && !seen.has(pid) ? pid : []));
      }
    }
  }

  #resume(): void {
    if (--this.#stops > 0) return;
    this.#stopping = undefined;
    // Children first, for the same reason.
    for (const pid of this.pids.reverse()) if (!this.#stoppedBefore.has(pid)) signalProcess(pid, "SIGCONT");
    this.#stoppedBefore.clear();
    this.#events.emit("resumed");
  }
}
