import { statfsSync } from "node:fs";
import { TurnholdError } from "../core/errors.js";
import { HOME_DIR, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { readKernelFile, readProc } from "../core/processes.js";

/** How many processes the kernel has killed for want of memory, under cgroup v2 or v1. Zero where neither is mounted. */
export function memoryKills(): number {
  const counters =
    readKernelFile("/sys/fs/cgroup/memory.events") || readKernelFile("/sys/fs/cgroup/memory/memory.oom_control");
  return Number(/^oom_kill (\d+)/m.exec(counters)?.[1] ?? 0);
}

const SIZE_OPTIONS: Record<string, string> = {
  [WORKSPACE_DIR]: "workspaceBytes",
  [RUNTIME_DIR]: "runtimeBytes",
  [HOME_DIR]: "homeBytes",
  [SCRATCH_DIR]: "tmpBytes",
};

/** The sandbox's option that gives room at this path. */
export function sizeOptionOf(path: string): string | undefined {
  return Object.entries(SIZE_OPTIONS).find(([dir]) => path.startsWith(dir))?.[1];
}

/** Of a file system's bytes or of its inodes, whichever is scarcer. */
export function freeShareOf(dir: string | Buffer): number {
  const { bavail, blocks, ffree, files } = statfsSync(dir);
  return Math.min(blocks === 0 ? 1 : bavail / blocks, files === 0 ? 1 : ffree / files);
}

export function filled(dir: string): TurnholdError {
  const { blocks, bsize } = statfsSync(dir);
  const size = `${Math.round((blocks * bsize) / 2 ** 20)} MiB`;
  return new TurnholdError(
    "workspace_full",
    `The turn filled ${dir} (${size}), so it was not committed. Have it write less, or raise the sandbox's ${sizeOptionOf(dir)}.`,
  );
}

/**
 * Throws if the turn ran out of room. A harness carries on after that, but its files or its transcript are then cut
 * short at a point that nobody chose, and must not become the recovery point unasked.
 */
export function checkRoom(): void {
  for (const dir of [WORKSPACE_DIR, RUNTIME_DIR]) if (freeShareOf(dir) === 0) throw filled(dir);
}

/** What a harness and the guest hold besides files. */
const PROCESS_MEMORY_BYTES = 128 * 2 ** 20;

const ownMemoryOf = (pid: number): number =>
  1024 * Number(/^RssAnon:\s*(\d+)/m.exec(readProc(`${pid}/status`))?.[1] ?? 0);

/** `kept` are the processes of services and terminals. */
export function memoryInUse(kept: number[]): number {
  const ofProcesses = kept.reduce((sum, pid) => sum + ownMemoryOf(pid), PROCESS_MEMORY_BYTES);
  return Object.keys(SIZE_OPTIONS)
    .map((dir) => statfsSync(dir))
    .reduce((sum, { blocks, bfree, bsize }) => sum + (blocks - bfree) * bsize, ofProcesses);
}
