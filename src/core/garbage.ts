import { setImmediate } from "node:timers/promises";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const LARGE_BYTES = 4 << 20;
const MAX_GARBAGE_BYTES = 40 << 20;
/** A collection stops the process for longer the more is alive, and a program that keeps this much has room to spare. */
const MAX_LIVE_BYTES = 384 << 20;

type Collect = (only?: { type: "minor" }) => void;

let collect: Collect | undefined;
let least = inUse();
let live = least;
let unchecked = 0;

function inUse(): number {
  const { used_heap_size: heap, external_memory: external } = getHeapStatistics();
  return heap + external;
}

/**
 * To be awaited before a value of this size is copied several times over. Where the machine has memory to spare, V8
 * leaves hundreds of megabytes of such copies before it collects any. Small values add up to a large one.
 */
export async function collectBeforeCopying(bytes: number): Promise<void> {
  unchecked += bytes;
  if (unchecked < LARGE_BYTES) return;
  unchecked = 0;
  // The work that went before has to return first, or its copies would still be alive.
  await setImmediate();
  const used = inUse();
  [least, live] = [Math.min(least, used), Math.min(live, used)];
  // What the last collection left may have died since, which only a large value is worth a collection to find out.
  const garbage = used - (bytes < LARGE_BYTES ? live : least);
  if (garbage + bytes < MAX_GARBAGE_BYTES || live > MAX_LIVE_BYTES) return;
  collector()();
  live = inUse();
}

function collector(): Collect {
  if (collect) return collect;
  setFlagsFromString("--expose-gc");
  collect = runInNewContext("gc") as Collect;
  return collect;
}

const PASSED_BYTES = 2 << 20;
let passed = 0;

/**
 * For each piece of a stream that is only passed on. V8 lets some 30 MB of such buffers gather before it frees any. They
 * are all young, so collecting them does not take longer the more is alive.
 */
export function collectAfterPassing({ length }: { length: number }): void {
  passed += length;
  if (passed < PASSED_BYTES) return;
  passed = 0;
  collector()({ type: "minor" });
}

/** glibc keeps what is freed of a smaller allocation for itself, where V8 cannot use it. */
const RETURNED_BYTES = 33 << 20;

/** Room for a passing copy, which goes back to the system once it is collected. What is never written takes no memory. */
export function scratchBuffer(size: number): Buffer {
  return size < LARGE_BYTES ? Buffer.alloc(size) : Buffer.alloc(Math.max(size, RETURNED_BYTES)).subarray(0, size);
}
