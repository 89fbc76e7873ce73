// biome-ignore-all lint/suspicious/noArrayIndexKey: labels may repeat, and a series is its place
import type { ReactNode } from "react";
import { Area, Bar, CartesianGrid, ComposedChart, Line, ReferenceLine, Tooltip, XAxis, YAxis } from "recharts";
import { colorOf } from "./chart-colors.js";
import { type ChartData, shortNumber, wholeNumber } from "./chart-data.js";
import { axisBelow, axisBeside, type Measure } from "./chart-labels.js";
import { Label } from "./chart-text.js";

export interface PlotProps {
  chart: ChartData;
  width: number;
  measure: Measure;
}

const AXIS = { tickLine: false, axisLine: false, tickSize: 0, tickMargin: 6 } as const;
const PLOT_HEIGHT = 190;
const MOST_HEIGHT = 1200;
const NUMBERS_HEIGHT = 24;
const MARGIN = { top: 8, right: 20, bottom: 0, left: 0 };

/** Always with zero, since ticks of a narrow range far from it would all read the same. */
function domainOf(values: number[]): [0 | "auto", 0 | "auto"] {
  const hasNegative = values.some((value) => value < 0);
  return [hasNegative ? "auto" : 0, hasNegative && values.every((value) => value <= 0) ? 0 : "auto"];
}

/** Bars, lines and areas. */
export function SeriesPlot({ chart: { type, series, rows }, width, measure }: PlotProps): ReactNode {
  const sideways = type === "bar-horizontal";
  const names = rows.map(({ name }) => name);
  const values = rows.flatMap((row) => row.values.filter((value) => value !== null));
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  // The ticks are the library's to choose, so this is the widest that one near the largest value can be.
  const numbersWidth = Math.ceil(measure(shortNumber(-Number(largest.toPrecision(1)) * 0.888))) + 10;
  const height = sideways ? Math.min(MOST_HEIGHT, rows.length * (22 + 10 * series.length)) : PLOT_HEIGHT;
  const across = width - numbersWidth - MARGIN.right;
  // Slanted names may need room at the left, which leaves less for each of them.
  const left = sideways ? 0 : Math.max(0, axisBelow(names, across, measure).overhang - numbersWidth);
  const axis = sideways ? axisBeside(names, width * 0.4, height, measure) : axisBelow(names, across - left, measure);

  const tick = ({
    x,
    y,
    payload,
  }: {
    x: number | string;
    y: number | string;
    payload: { value: number };
  }): ReactNode => (
    <Label
      lines={axis.labels[payload.value / axis.every] ?? []}
      hangs={!sideways && !axis.isSlanted}
      textAnchor={sideways || axis.isSlanted ? "end" : "middle"}
      transform={`translate(${x} ${y})${axis.isSlanted ? " translate(0 4) rotate(-45)" : ""}`}
    />
  );
  const categories = {
    type: "category",
    scale: "band",
    dataKey: "at",
    interval: axis.every - 1,
    tick,
    ...AXIS,
  } as const;
  const domain = domainOf(values);
  const numbers = {
    type: "number",
    domain,
    tickFormatter: shortNumber,
    tick: { fill: "var(--soft)" },
    ...AXIS,
  } as const;
  const stackId = type.endsWith("stacked") ? "all" : undefined;
  return (
    <>
      <ComposedChart
        data={rows.map((row, at) => ({ ...row, at }))}
        layout={sideways ? "vertical" : "horizontal"}
        margin={{ ...MARGIN, left }}
        stackOffset="sign"
        barGap={series.length > 4 ? 0 : "4%"}
        width={width}
        height={MARGIN.top + height + (sideways ? NUMBERS_HEIGHT : axis.size)}
      >
        <CartesianGrid vertical={sideways} horizontal={!sideways} stroke="var(--line)" />
        <XAxis {...(sideways ? numbers : categories)} height={sideways ? NUMBERS_HEIGHT : axis.size} />
        <YAxis {...(sideways ? categories : numbers)} width={sideways ? axis.size : numbersWidth} />
        {domain[0] !== 0 && <ReferenceLine {...(sideways ? { x: 0 } : { y: 0 })} stroke="var(--soft)" />}
        <Tooltip
          separator=": "
          cursor={{ stroke: "var(--line-strong)" }}
          labelFormatter={(at) => names[Number(at)]}
          formatter={(value) => wholeNumber(Number(value))}
          itemSorter={() => 0}
          isAnimationActive={false}
        />
        {series.map((name, at) => {
          const color = colorOf(at, series.length);
          const mark = { name, dataKey: `values[${at}]`, isAnimationActive: false };
          const stroke = { stroke: color, strokeWidth: 2, type: "linear", dot: rows.length === 1 } as const;
          if (type === "line") return <Line key={at} {...mark} {...stroke} />;
          if (type.startsWith("area"))
            return <Area key={at} {...mark} {...stroke} stackId={stackId} fill={color} fillOpacity={0.18} />;
          return <Bar key={at} {...mark} stackId={stackId} fill={color} maxBarSize={36} radius={stackId ? 0 : 2} />;
        })}
      </ComposedChart>
      {axis.every > 1 && <small className="remark">One name in {axis.every} is shown. The table has them all.</small>}
    </>
  );
}
