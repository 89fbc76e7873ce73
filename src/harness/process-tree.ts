import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

/** Both harnesses put each command in a process group of its own, so a signal to the harness's group misses them. */

type Row = [pid: number, parent: number];

function processTable(): Row[] {
  if (process.platform !== "linux") {
    const lines = execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" }).trim().split("\n");
    return lines.map((line) => line.trim().split(/\s+/)).map(([pid, parent]) => [Number(pid), Number(parent)]);
  }
  return readdirSync("/proc").flatMap((name): Row[] => {
    if (!/^\d+$/.test(name)) return [];
    try {
      const stat = readFileSync(`/proc/${name}/stat`, "latin1");
      // The command's name, in brackets, may itself hold spaces and brackets.
      return [[Number(name), Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[1])]];
    } catch {
      return [];
    }
  });
}

/** The process and its descendants. One whose parent has exited is no longer among them. */
export function processTree(root: number): number[] {
  const table = processTable();
  const tree = new Set([root]);
  for (const member of tree) for (const [pid, parent] of table) if (parent === member) tree.add(pid);
  return [...tree];
}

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
