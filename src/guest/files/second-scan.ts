import type { Worker } from "node:worker_threads";
import type { Area } from "./areas.js";
import { isAscii } from "./paths.js";
import { type Base, type Listing, matchesStamp } from "./stat-cache.js";
import { startThread } from "./thread.js";

/** Below this, the scan is over before a thread has started. */
const WORTH_A_THREAD = 16_384;

// A name that it cannot look at is left to the scan, like any that has changed.
const PROGRAM = `
const { lstatSync } = require("node:fs");
const { folders, clock, mapped } = require("node:worker_threads").workerData;
const matchesStamp = ${matchesStamp};
for (const { path, names, stamps, unchanged } of folders.reverse()) {
  const each = names.split("/");
  for (let at = each.length - 1; at >= 0; at--) {
    try {
      const stats = lstatSync(path + "/" + each[at]);
      const plain = stats.isFile() && stats.nlink === 1 && !mapped.has(stats.ino);
      if (plain && matchesStamp(stamps, at, stats, clock)) unchanged[at] = 1;
    } catch {}
  }
}`;

/**
 * Nearly all of a large scan is the kernel's `lstat`. So another thread goes through the base's names from
 * the far end, and marks the plain files that are unchanged. The scan skips what is marked by the time it gets there,
 * and never waits: if the thread is slow or fails, only time is lost.
 */
export class SecondScan {
  readonly #unchanged = new Map<Listing, Uint8Array>();
  #worker: Worker | undefined;

  constructor({ areas, clock }: Base, scanned: Area[], mapped = new Set<number>()) {
    const listings = scanned.flatMap(({ name, path }) => inScanOrder(path, areas.get(name)?.listing));
    const total = listings.reduce((sum, { listing }) => sum + listing.stamps.length / 3, 0);
    if (total < WORTH_A_THREAD) return;
    const marks = new Uint8Array(new SharedArrayBuffer(total));
    let end = 0;
    const folders = listings.map(({ path, listing }) => {
      const { names, stamps } = listing;
      const start = end;
      end += stamps.length / 3;
      const unchanged = marks.subarray(start, end);
      this.#unchanged.set(listing, unchanged);
      return { path, names, stamps, unchanged };
    });
    this.#worker = startThread(PROGRAM, { folders, clock, mapped });
  }

  /** For each of the listing's names, 1 once it is known to be unchanged. */
  marksOf(listing: Listing): Uint8Array | undefined {
    return this.#unchanged.get(listing);
  }

  stop(): void {
    void this.#worker?.terminate();
  }
}

function inScanOrder(path: string, listing: Listing | undefined): { path: string; listing: Listing }[] {
  const ordered: { path: string; listing: Listing }[] = [];
  const stack = listing ? [{ path, listing }] : [];
  for (let next = stack.pop(); next; next = stack.pop()) {
    if (!isAscii(next.path) || next.path.length > 4096) continue;
    if (next.listing.names && isAscii(next.listing.names)) ordered.push(next);
    for (const [name, child] of [...(next.listing.folders ?? [])].reverse()) {
      stack.push({ path: `${next.path}/${name}`, listing: child });
    }
  }
  return ordered;
}
