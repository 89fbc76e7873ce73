import { closeSync, openSync, readdirSync, readSync } from "node:fs";

const page = Buffer.allocUnsafeSlow(4096);

/** Reads a short file of /proc or /sys, which comes in one read. Empty if it is not there: a process can end at any moment. */
export function readKernelFile(path: string): string {
  try {
    const fd = openSync(path, "r");
    try {
      return page.toString("latin1", 0, readSync(fd, page));
    } finally {
      closeSync(fd);
    }
  } catch {
    return "";
  }
}

function numberedEntries(dir: string): number[] {
  try {
    return readdirSync(dir).map(Number).filter(Number.isInteger);
  } catch {
    return [];
  }
}

/** The state and the parent. They follow the command name, which may itself hold spaces and brackets. */
function statFields(path: string): string[] {
  const stat = readKernelFile(path);
  return stat.slice(stat.lastIndexOf(")") + 2).split(" ", 2);
}

export function commandOf(pid: number): string {
  const line = readKernelFile(`/proc/${pid}/cmdline`) || readKernelFile(`/proc/${pid}/comm`);
  return Buffer.from(line, "latin1").toString().replaceAll("\0", " ").trim();
}

export interface LiveProcess {
  pid: number;
  parent: number;
  /** Every thread has stopped. A stop signal only asks for that: a thread may still be inside a write. */
  stopped: boolean;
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
export function liveProcesses(): LiveProcess[] {
  return numberedEntries("/proc").flatMap((pid) => {
    if (pid === 1 || pid === process.pid || !maySignal(pid)) return [];
    const threads = numberedEntries(`/proc/${pid}/task`)
      .map((thread) => statFields(`/proc/${pid}/task/${thread}/stat`))
      .filter(([state]) => state && state !== "Z" && state !== "X");
    const stopped = threads.every(([state]) => state === "T" || state === "t");
    return threads[0] ? [{ pid, parent: Number(threads[0][1]), stopped }] : [];
  });
}
