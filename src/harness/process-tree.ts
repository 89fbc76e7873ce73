import { execFileSync } from "node:child_process";
import { allProcesses, familyOf, type ProcessId } from "../core/processes.js";

function processTable(): ProcessId[] {
  if (process.platform === "linux") return allProcesses();
  const listing = execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" });
  return Array.from(listing.matchAll(/(\d+) +(\d+)/g), ([, pid, parent]) => ({
    pid: Number(pid),
    parent: Number(parent),
  }));
}

/** Both harnesses put each command in a process group of its own, so a signal to the harness's group misses them. */
export const processTree = (root: number): number[] => familyOf(root, processTable());

/** Signals a process, and the group that it leads if there is one. */
export function signalWithGroup(pid: number, signal: NodeJS.Signals): void {
  for (const target of [-pid, pid]) {
    try {
      process.kill(target, signal);
    } catch {
      // It has gone, or leads no group.
    }
  }
}
