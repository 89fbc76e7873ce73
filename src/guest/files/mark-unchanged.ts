import { lstatSync } from "node:fs";
import { matchesStamp, type Stamps } from "./stat-cache.js";

export interface ScanJob {
  /** In the scan's order. `unchanged` is memory that the scan shares. */
  folders: { path: string; names: string; stamps: Stamps; unchanged: Uint8Array }[];
  clock: number;
  mapped: Set<number>;
}

/** What the thread of a `SecondScan` does. */
export function markUnchanged({ folders, clock, mapped }: ScanJob): void {
  for (const { path, names, stamps, unchanged } of folders.reverse()) {
    const each = names.split("/");
    for (let at = each.length - 1; at >= 0; at--) {
      try {
        const stats = lstatSync(`${path}/${each[at]}`);
        const plain = stats.isFile() && stats.nlink === 1 && !mapped.has(stats.ino);
        if (plain && matchesStamp(stamps, at, stats, clock)) unchanged[at] = 1;
      } catch {
        // It is left to the scan, like any name that has changed.
      }
    }
  }
}
