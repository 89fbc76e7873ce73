import { descriptorsOf, readProc } from "../../core/processes.js";

/** The inodes of the files and folders that these processes watch through inotify. */
export function inodesWatchedBy(pids: number[]): Set<number> {
  const infos = pids.flatMap((pid) => descriptorsOf(pid, "anon_inode:inotify").map((fd) => `${pid}/fdinfo/${fd}`));
  const watches = infos.flatMap((info) => [...readProc(info).matchAll(/^inotify wd:\w+ ino:(\w+)/gm)]);
  return new Set(watches.map(([, inode = ""]) => Number.parseInt(inode, 16)));
}
