import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { systemCodeOf } from "./errors.js";

export interface ProcessId {
  pid: number;
  parent: number;
}

/** What /proc says of a process, or of one of its threads. */
export interface ProcessStat extends ProcessId {
  name: string;
  state: string;
  /** With the pid, this names one process for ever. */
  startedAt: string;
}

/** Empty for a process that has ended, or is another user's. Any other failure must not pass for that. */
function ifThere<Value>(read: () => Value, otherwise: Value): Value {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(systemCodeOf(error) ?? "")) return otherwise;
    throw error;
  }
}

/** A file of /proc or /sys. Empty if it is not there: a process can end at any moment. */
export const readKernelFile = (path: string): string => ifThere(() => readFileSync(path, "utf8"), "");
export const readProc = (path: string): string => readKernelFile(`/proc/${path}`);
export const pidNamespaceOf = (pid: number | "self"): string => ifThere(() => readlinkSync(`/proc/${pid}/ns/pid`), "");

/** The numbered entries of a folder of /proc: processes, or the threads of one. */
export function idsIn(dir: string): number[] {
  return ifThere(() => readdirSync(dir), [])
    .map(Number)
    .filter(Number.isInteger);
}

/** Those of a process's descriptors that /proc shows as links to `target`. */
export function descriptorsOf(pid: number, target: string): number[] {
  return idsIn(`/proc/${pid}/fd`).filter((fd) => ifThere(() => readlinkSync(`/proc/${pid}/fd/${fd}`), "") === target);
}

export function processAt(pid: number, path = `${pid}`): ProcessStat | undefined {
  const stat = readProc(`${path}/stat`);
  // The name, in brackets, may itself hold spaces and brackets.
  const nameEnd = stat.lastIndexOf(")");
  const fields = stat.slice(nameEnd + 2).split(" ");
  const [state, parent, startedAt] = [fields[0], Number(fields[1]), fields[19]];
  if (!state || !startedAt) return undefined;
  return { pid, parent, state, startedAt, name: stat.slice(stat.indexOf("(") + 1, nameEnd) };
}

export const allProcesses = (): ProcessStat[] => idsIn("/proc").flatMap((pid) => processAt(pid) ?? []);

export const hasExited = ({ state }: ProcessStat): boolean => "ZX".includes(state);
export const isStopped = ({ state }: ProcessStat): boolean => "Tt".includes(state);

/** A stop signal only asks a process to stop: until each of these has, one may still be inside a write. */
export function liveThreadsOf(pid: number): ProcessStat[] {
  const threads = idsIn(`/proc/${pid}/task`).flatMap((thread) => processAt(pid, `${pid}/task/${thread}`) ?? []);
  return threads.filter((thread) => !hasExited(thread));
}

/** The process and its descendants, parents first. One whose parent has exited is no longer among them. */
export function familyOf(root: number, all: ProcessId[]): number[] {
  const children = new Map<number, number[]>();
  for (const { pid, parent } of all) {
    const siblings = children.get(parent);
    if (siblings) siblings.push(pid);
    else children.set(parent, [pid]);
  }
  const family = new Set([root]);
  for (const member of family) for (const child of children.get(member) ?? []) family.add(child);
  return [...family];
}

/** Signals a process, unless it has ended. */
export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (systemCodeOf(error) !== "ESRCH") throw error;
  }
}
