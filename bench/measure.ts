import { setTimeout as sleep } from "node:timers/promises";

/** One thing to be timed. It does its own preparation and clean-up, and resolves with the milliseconds that count. */
export type Side = () => Promise<number>;

export interface Figures {
  median: number;
  p95: number;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export function figuresOf(samples: number[]): Figures {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? Number.NaN;
  return { median: at(0.5), p95: at(0.95) };
}

export function sum(a: Figures, b: Figures): Figures {
  return { median: a.median + b.median, p95: a.p95 + b.p95 };
}

/**
 * The sides take turns, so that a busy moment of the machine falls on all of them. The first round is a warm-up.
 * `restMs` passes after each side, so that what one leaves running is not charged to the next.
 */
export async function interleaved<Name extends string>(
  { rounds, restMs }: { rounds: number; restMs: number },
  sides: Record<Name, Side>,
): Promise<Record<Name, Figures>> {
  const named = Object.entries<Side>(sides).map(([name, side]) => ({ name, side, samples: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { side, samples } of named) {
      const ms = await side();
      if (round > 0) samples.push(ms);
      await sleep(restMs);
    }
  }
  return Object.fromEntries(named.map(({ name, samples }) => [name, figuresOf(samples)])) as Record<Name, Figures>;
}
