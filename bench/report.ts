import { type Figures, figuresOf } from "./measure.js";

/** A line of the table in docs/performance.md. */
export type Row = [measure: string, ours: string, against: string, result: string, target: string, verdict: string];

const HEADINGS: Row = ["Measure", "turnhold", "Against", "Result", "Target", ""];

export const MISSED = "MISSED";

export const digits = (value: number): string =>
  value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });

export const shown = (value: Figures | number): string =>
  typeof value === "number" ? `${digits(value)} ms` : `${digits(value.median)} ms (${digits(value.p95)})`;

const medianOf = (value: Figures | number): number => (typeof value === "number" ? value : value.median);

function record(cells: [string, string, string, string, string], met: boolean): void {
  const row: Row = [...cells, met ? "met" : MISSED];
  console.log(`  ${row.filter(Boolean).join("  |  ")}`);
  process.send?.(row);
}

/** Compares two times by their medians. */
export function compare(
  measure: string,
  ours: Figures | number,
  [name, theirs]: [name: string, Figures | number],
  target: { atMost: number } | { timesFaster: number },
): void {
  const ratio = medianOf(ours) / medianOf(theirs);
  const sides = [measure, shown(ours), `${name}: ${shown(theirs)}`] as const;
  const places = "atMost" in target && Math.abs(ratio - 1) < 0.05 ? 3 : 2;
  if ("atMost" in target)
    record([...sides, `${ratio.toFixed(places)}×`, `≤ ${target.atMost}×`], ratio <= target.atMost);
  else record([...sides, `${digits(1 / ratio)}× faster`, `≥ ${target.timesFaster}×`], 1 / ratio >= target.timesFaster);
}

/** Holds one figure to a limit. `sides` are what it was worked out from. */
export function bound(measure: string, value: number, unit: string, under: number, sides = ["", ""]): void {
  const [ours = "", against = ""] = sides;
  record([measure, ours, against, `${digits(value)} ${unit}`, `< ${digits(under)} ${unit}`], value < under);
}

/** Where the time of some runs went, for whoever tunes. It is no part of the table. */
export function printSteps(title: string, timings: Record<string, number>[]): void {
  const steps = Object.keys(timings[0] ?? {}).map((step) => {
    return `${step} ${digits(figuresOf(timings.map((each) => each[step] ?? 0)).median)}`;
  });
  console.log(`    ${title}, median ms: ${steps.join(", ")}`);
}

export function printTable(rows: Row[]): void {
  for (const cells of [HEADINGS, HEADINGS.map(() => "---"), ...rows]) console.log(`| ${cells.join(" | ")} |`);
}
