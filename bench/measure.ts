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

/** The sides take turns, so that a busy moment of the machine falls on all of them. The first round is a warm-up. */
export async function interleaved<Name extends string>(
  rounds: number,
  sides: Record<Name, Side>,
): Promise<Record<Name, Figures>> {
  const named = Object.entries<Side>(sides).map(([name, side]) => ({ name, side, samples: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { side, samples } of named) {
      const ms = await side();
      if (round > 0) samples.push(ms);
    }
  }
  const figures = named.map(({ name, samples }) => {
    const at = (share: number): number =>
      samples.toSorted((a, b) => a - b)[Math.ceil(share * rounds) - 1] ?? Number.NaN;
    return [name, { median: at(0.5), p95: at(0.95) }];
  });
  return Object.fromEntries(figures);
}

export function printFigures(figures: Record<string, Figures>): void {
  for (const [name, { median, p95 }] of Object.entries(figures)) {
    console.log(
      `  ${name.padEnd(28)} median ${median.toFixed(1).padStart(7)} ms   p95 ${p95.toFixed(1).padStart(7)} ms`,
    );
  }
}

export function printRatio(name: string, ratio: number, most: number): void {
  console.log(`  ${name.padEnd(44)} ${ratio.toFixed(2)}   (at most ${most}: ${ratio <= most ? "met" : "MISSED"})`);
}
