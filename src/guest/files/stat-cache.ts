import { chmodSync, lstatSync, type Stats } from "node:fs";
import type { RootFolders } from "../../checkpoint/format/areas.js";
import type { ObjectGraph } from "../../checkpoint/format/graph.js";
import type { ObjectId } from "../../checkpoint/format/object.js";
import { idsIn, readProc } from "../../core/processes.js";
import { native } from "./paths.js";

/** What a folder held at the last capture or restore. */
export interface Listing {
  /** Sorted and joined by slashes: one string costs far less than many. */
  names: string;
  stamps: Stamps;
  trees: Buffer[];
  ids: ObjectId[];
  folders: Map<string, Listing> | undefined;
}

export interface AreaCache {
  listing: Listing;
  /** For each inode with several names, the number that stands for it in trees. */
  inodes: Map<number, number>;
}

/** All that the next incremental capture builds on. */
export interface Base {
  graph: ObjectGraph;
  rootFolders: RootFolders;
  areas: Map<string, AreaCache>;
  /** The file system's time when the others were let run again. */
  clock: number;
}

/**
 * Three numbers for each name: inode, ctime and atime. Every change by system call moves ctime. A write through a
 * mapping on tmpfs does not, but making the mapping moves atime, provided that the file is armed.
 */
export type Stamps = Float64Array;

export const newStamps = (names: number): Stamps => new Float64Array(names * 3);

/** Under relatime, atime moves only while it is not past ctime or mtime. */
export function isArmed(stats: Stats): boolean {
  return stats.atimeMs <= stats.ctimeMs || stats.atimeMs <= stats.mtimeMs;
}

/** A stamp that is not trusted matches nothing. */
export function setStamp(stamps: Stamps, at: number, stats: Stats, trusted: boolean): void {
  const file = stats.isFile();
  stamps[at * 3] = stats.ino;
  stamps[at * 3 + 1] = trusted && (!file || isArmed(stats)) ? stats.ctimeMs : Number.NaN;
  stamps[at * 3 + 2] = file ? stats.atimeMs : 0;
}

export function copyStamp(from: Stamps, fromAt: number, to: Stamps, toAt: number): void {
  for (let field = 0; field < 3; field++) to[toAt * 3 + field] = from[fromAt * 3 + field] as number;
}

export function matchesStamp(stamps: Stamps, at: number, stats: Stats, clock: number): boolean {
  return (
    stamps[at * 3] === stats.ino &&
    stamps[at * 3 + 1] === stats.ctimeMs &&
    // A stamp from the clock's last tick proves nothing: a later write in that tick would leave it as it is.
    stats.ctimeMs < clock &&
    (stamps[at * 3 + 2] === stats.atimeMs || !stats.isFile())
  );
}

/** The time that the file system would give a change now. It lags the process's clock by up to a tick. */
export function fileSystemClock(folder: string): number {
  chmodSync(native(folder), lstatSync(native(folder)).mode & 0o7777);
  return lstatSync(native(folder)).ctimeMs;
}

/** Inodes that some process has mapped shared. It can write to them later and move no timestamp at all. */
export function sharedMappings(): Set<number> {
  const inodes = new Set<number>();
  for (const pid of idsIn("/proc")) {
    if (pid === process.pid) continue;
    for (const [, inode] of readProc(`${pid}/maps`).matchAll(/ [r-][w-][x-]s \w+ \w+:\w+ (\d+)/g))
      inodes.add(Number(inode));
  }
  return inodes;
}
