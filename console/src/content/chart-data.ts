import "./no-eval.js";
import { type Chart, chartSchema } from "../../../src/protocol/chart.js";

/** More marks than a chart has pixels, which would only stall the page. */
const MAX_POINTS = 20_000;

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
  const { type, title, description } = chart;
  return { type, title, description, category: labelOf(nameKey), series: keys.map(labelOf), rows };
}
