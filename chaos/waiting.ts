import { setTimeout as sleep } from "node:timers/promises";

/** Far longer than any fault lasts. What takes longer than this is stuck. */
export const PATIENCE_MS = 120_000;

/** Asks until the answer is yes or the time is up, and gives the last answer. */
export async function until(
  condition: () => boolean | Promise<boolean>,
  signal: AbortSignal,
  { ms = PATIENCE_MS, everyMs = 25 } = {},
): Promise<boolean> {
  for (const deadline = Date.now() + ms; Date.now() < deadline; await sleep(everyMs)) {
    signal.throwIfAborted();
    if (await condition()) return true;
  }
  return false;
}

/** Lets all end before it throws the first failure, so that nothing is still at work during the clean-up. */
export async function allOf(work: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(work)) if (result.status === "rejected") throw result.reason;
}

export function inParallel<Item>(items: Item[], width: number, work: (item: Item) => Promise<void>): Promise<void> {
  const rest = items.values();
  return allOf(
    Array.from({ length: width }, async () => {
      for (const item of rest) await work(item);
    }),
  );
}
