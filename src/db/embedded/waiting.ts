import { setTimeout as sleep } from "node:timers/promises";

/** Work that yields whenever it must wait, so that the same code serves a promise and a synchronous exit hook. */
export type WaitingWork<Result = void> = Generator<void, Result>;

export const POLL_MS = 5;

/** Waits for `condition`, and tells whether it came true in time. */
export function* until(condition: () => boolean, timeoutMs: number): WaitingWork<boolean> {
  const deadline = performance.now() + timeoutMs;
  while (!condition()) {
    if (performance.now() > deadline) return false;
    yield;
  }
  return true;
}

export async function runAsync(steps: WaitingWork): Promise<void> {
  for (const _ of steps) await sleep(POLL_MS);
}

export function runBlocking(steps: WaitingWork): void {
  const never = new Int32Array(new SharedArrayBuffer(4));
  for (const _ of steps) Atomics.wait(never, 0, 0, POLL_MS);
}
