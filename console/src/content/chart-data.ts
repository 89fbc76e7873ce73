import "./no-eval.js";
import { type Chart, chartSchema } from "../../../src/core/chart.js";

/** More marks than a chart has pixels, which would only stall the page. */
const MAX_POINTS = 20_000;

/** The sums of greater values, and the axes around them, need not be finite. */
const MAX_VALUE = 1e300;

export interface ChartData extends Pick<Chart, "type" | "title" | "description"> {
  category: string;
  series: string[];
  /** By position, since the chart library would read a column's name as a path. */
  rows: { name: string; values: (number | null)[] }[];
}

function numberOf(cell: unknown): number | null {
  const value = typeof cell === "string" && cell.trim() ? Number(cell) : cell;
  return typeof value === "number" && Number.isFinite(value) ? value : null;
}

/** Nothing, for a block that is not a chart or has no number to draw. */
export function readChart(text: string): ChartData | undefined {
  let chart: Chart;
  try {
    chart = chartSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
  const [nameKey, keys] = chart.type === "pie" ? [chart.nameKey, [chart.valueKey]] : [chart.xKey, chart.yKeys];
  if (chart.data.length * keys.length > MAX_POINTS) return undefined;
  const labelOf = (key: string): string => chart.config[key]?.label ?? key;
  const rows = chart.data.map((row) => ({
    name: String(row[nameKey] ?? ""),
    values: keys.map((key) => numberOf(row[key])),
  }));
  if (rows.every(({ values }) => values.every((value) => value === null))) return undefined;
  if (rows.some(({ values }) => values.some((value) => Math.abs(value ?? 0) > MAX_VALUE))) return undefined;
  const { type, title, description } = chart;
  const uses = Map.groupBy(keys, labelOf);
  const series = keys.map((key) => (uses.get(labelOf(key))?.length === 1 ? labelOf(key) : `${labelOf(key)} (${key})`));
  return { type, title, description, category: labelOf(nameKey), series, rows };
}

/** Each row's part of a pie, from 0 to 1. */
export function sharesOf({ rows }: ChartData): number[] {
  const sizes = rows.map(({ values: [value] }) => Math.max(0, value ?? 0));
  const total = sizes.reduce((sum, size) => sum + size, 0) || 1;
  return sizes.map((size) => size / total);
}

export function percentage(share: number): string {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const scientific = new Intl.NumberFormat("en", { notation: "scientific", maximumSignificantDigits: 4 });
const grouped = new Intl.NumberFormat("en", { maximumSignificantDigits: 17 });

const isExtreme = (value: number): boolean => value !== 0 && (Math.abs(value) >= 1e15 || Math.abs(value) < 1e-3);

export const shortNumber = (value: number): string => (isExtreme(value) ? scientific : compact).format(value || 0);

export const wholeNumber = (value: number): string =>
  isExtreme(value) ? value.toExponential() : grouped.format(value);
