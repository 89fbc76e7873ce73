import type { Worker } from "node:worker_threads";
import type { Area } from "./areas.js";
import { isAscii } from "./paths.js";
import type { Base, Listing } from "./stat-cache.js";
import { startThread } from "./thread.js";

/** Below this, the scan is over before a thread has started. */
const WORTH_A_THREAD = 16_384;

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
    this.#worker = startThread({ type: "scan", folders, clock, mapped });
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
