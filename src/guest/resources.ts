import { statfsSync } from "node:fs";
import { outOfMemory, TurnholdError } from "../protocol/errors.js";
import { RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../protocol/layout.js";
import { readKernelFile } from "./proc.js";

/** How many processes the kernel has killed for want of memory, under cgroup v2 or v1. Zero where neither is mounted. */
export function memoryKills(): number {
  const counters =
    readKernelFile("/sys/fs/cgroup/memory.events") || readKernelFile("/sys/fs/cgroup/memory/memory.oom_control");
  return Number(/^oom_kill (\d+)/m.exec(counters)?.[1] ?? 0);
}

const SIZE_OPTIONS = { [WORKSPACE_DIR]: "workspaceBytes", [RUNTIME_DIR]: "runtimeBytes" };

/**
 * Throws if the turn ran out of memory or room. A harness carries on after either, but its files or its transcript
 * are then cut short at a point that nobody chose, and must not become the recovery point.
 */
export function checkResources(memoryKillsBefore: number): void {
  if (memoryKills() > memoryKillsBefore) throw outOfMemory();
  for (const [dir, option] of Object.entries(SIZE_OPTIONS)) {
    const { bavail, blocks, bsize, ffree, files } = statfsSync(dir);
    if (bavail > 0 && (ffree > 0 || files === 0)) continue;
    const size = `${Math.round((blocks * bsize) / 2 ** 20)} MiB`;
    throw new TurnholdError(
      "workspace_full",
      `The turn filled ${dir} (${size}) and was rolled back. Have it write less, or raise the sandbox's ${option}.`,
    );
  }
}

/** What a harness and the guest hold besides files. */
const PROCESS_MEMORY_BYTES = 128 * 2 ** 20;

export function memoryInUse(): number {
  return [WORKSPACE_DIR, RUNTIME_DIR, SCRATCH_DIR]
    .map((dir) => statfsSync(dir))
    .reduce((sum, { blocks, bfree, bsize }) => sum + (blocks - bfree) * bsize, PROCESS_MEMORY_BYTES);
}
