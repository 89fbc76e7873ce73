// biome-ignore-all lint/suspicious/noArrayIndexKey: labels may repeat, and a series or a row is its place
import { Table2 } from "lucide-react";
import { memo, type ReactNode, useMemo, useState } from "react";
import { Area, Bar, CartesianGrid, ComposedChart, Line, Pie, PieChart, Tooltip, XAxis, YAxis } from "recharts";
import { IconButton } from "../ui/buttons.js";
import { type ChartData, readChart } from "./chart-data.js";

const colorOf = (at: number): string => `var(--series-${(at % 8) + 1})`;
const tickOf = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const labelOf = (name: string): string => (name.length > 22 ? `${name.slice(0, 21)}…` : name);

const AXIS = { tickLine: false, axisLine: false, tickMargin: 6, tick: { fill: "var(--soft)" } } as const;
const STILL = { isAnimationActive: false } as const;

const Plot = memo(function Plot({ chart: { type, series, rows } }: { chart: ChartData }): ReactNode {
  const sideways = type === "bar-horizontal";
  const height = sideways ? Math.min(640, 40 + rows.length * (14 + 12 * series.length)) : 220;
  const size = { responsive: true, style: { width: "100%", height: Math.max(140, height) } };
  if (type === "pie") {
    const slices = rows.map(({ name, values: [value] }, at) => ({
      name,
      value: Math.max(0, value ?? 0),
      fill: colorOf(at),
    }));
    return (
      <PieChart {...size}>
        <Pie
          data={slices}
          dataKey="value"
          startAngle={90}
          endAngle={-270}
          innerRadius="55%"
          outerRadius="95%"
          stroke="var(--surface)"
          strokeWidth={2}
          {...STILL}
        />
        <Tooltip separator=": " {...STILL} />
      </PieChart>
    );
  }
  const names = { type: "category", dataKey: "name", tickFormatter: labelOf, ...AXIS } as const;
  const numbers = { type: "number", tickFormatter: tickOf, ...AXIS } as const;
  const stackId = type.endsWith("stacked") ? "all" : undefined;
  const margin = { top: 8, right: 16, bottom: 0, left: 0 };
  return (
    <ComposedChart
      data={rows}
      layout={sideways ? "vertical" : "horizontal"}
      margin={margin}
      stackOffset="sign"
      {...size}
    >
      <CartesianGrid vertical={sideways} horizontal={!sideways} stroke="var(--line)" />
      <XAxis {...(sideways ? numbers : names)} />
      <YAxis {...(sideways ? names : numbers)} width="auto" />
      <Tooltip separator=": " cursor={{ stroke: "var(--line-strong)" }} {...STILL} />
      {series.map((name, at) => {
        const color = colorOf(at);
        const mark = { name, dataKey: `values[${at}]`, ...STILL };
        const stroke = { stroke: color, strokeWidth: 2, type: "linear", dot: rows.length === 1 } as const;
        if (type === "line") return <Line key={at} {...mark} {...stroke} />;
        if (type.startsWith("area"))
          return <Area key={at} {...mark} {...stroke} stackId={stackId} fill={color} fillOpacity={0.18} />;
        return <Bar key={at} {...mark} stackId={stackId} fill={color} maxBarSize={36} radius={stackId ? 0 : 2} />;
      })}
    </ComposedChart>
  );
});

function Numbers({ chart: { category, series, rows } }: { chart: ChartData }): ReactNode {
  return (
    <div className="table">
      <table>
        <thead>
          <tr>
            {[category, ...series].map((name, at) => (
              <th key={at}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ name, values }, row) => (
            <tr key={row}>
              {[name, ...values].map((cell, at) => (
                <td key={at}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function sharesOf({ rows }: ChartData): string[] {
  const sizes = rows.map(({ values: [value] }) => Math.max(0, value ?? 0));
  const total = sizes.reduce((sum, size) => sum + size, 0) || 1;
  return rows.map(({ name }, at) => `${name} ${Math.round(((sizes[at] ?? 0) / total) * 100)}%`);
}

export default function Chart({ text, otherwise }: { text: string; otherwise: ReactNode }): ReactNode {
  const chart = useMemo(() => readChart(text), [text]);
  const [asTable, setAsTable] = useState(false);
  if (!chart) return otherwise;
  const legend = chart.type === "pie" ? sharesOf(chart).slice(0, 40) : chart.series;
  return (
    <figure className="chart" data-chart={chart.type}>
      <figcaption>
        <div>
          {chart.title && <strong>{chart.title}</strong>}
          {chart.description && <small>{chart.description}</small>}
        </div>
        <IconButton icon={Table2} label="Show as a table" aria-pressed={asTable} onClick={() => setAsTable(!asTable)} />
      </figcaption>
      {asTable ? <Numbers chart={chart} /> : <Plot chart={chart} />}
      <ul className="legend" hidden={asTable}>
        {legend.map((name, at) => (
          <li key={at}>
            <i style={{ background: colorOf(at) }} /> {name}
          </li>
        ))}
      </ul>
    </figure>
  );
}
