// biome-ignore-all lint/suspicious/noArrayIndexKey: labels may repeat, and a series or a row is its place
import { Table2 } from "lucide-react";
import { memo, type ReactNode, useLayoutEffect, useMemo, useRef, useState } from "react";
import { IconButton } from "../ui/buttons.js";
import { colorOf } from "./chart-colors.js";
import { type ChartData, percentage, readChart, sharesOf, wholeNumber } from "./chart-data.js";
import { PiePlot } from "./chart-pie.js";
import { type PlotProps, SeriesPlot } from "./chart-series.js";
import { measureIn } from "./chart-text.js";

const MOST_IN_LEGEND = 40;

const Plot = memo(function Plot({ chart }: { chart: ChartData }): ReactNode {
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState<Omit<PlotProps, "chart">>();
  useLayoutEffect(() => {
    const element = frame.current as HTMLElement;
    const measure = measureIn(element);
    const fit = (): void => {
      const width = element.clientWidth;
      // It has none in a group that is folded.
      if (width > 0) setRoom((before) => (before?.width === width ? before : { width, measure }));
    };
    fit();
    const observer = new ResizeObserver(fit);
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const Kind = chart.type === "pie" ? PiePlot : SeriesPlot;
  return (
    <div className="plot" ref={frame}>
      {room && <Kind chart={chart} {...room} />}
    </div>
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

function slicesOf(chart: ChartData): string[] {
  const shares = sharesOf(chart);
  return chart.rows.map(({ name, values: [value] }, at) =>
    value && value < 0 ? `${name} (${wholeNumber(value)})` : `${name} ${percentage(shares[at] ?? 0)}`,
  );
}

function Legend({ chart }: { chart: ChartData }): ReactNode {
  const entries = chart.type === "pie" ? slicesOf(chart) : chart.series;
  return (
    <ul className="legend">
      {entries.slice(0, MOST_IN_LEGEND).map((name, at) => (
        <li key={at}>
          <i style={{ background: colorOf(at, entries.length) }} /> {name}
        </li>
      ))}
      {entries.length > MOST_IN_LEGEND && <li>and {entries.length - MOST_IN_LEGEND} more, in the table</li>}
    </ul>
  );
}

export default function Chart({ text, otherwise }: { text: string; otherwise: ReactNode }): ReactNode {
  const chart = useMemo(() => readChart(text), [text]);
  const [asTable, setAsTable] = useState(false);
  if (!chart) return otherwise;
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
      {!asTable && <Legend chart={chart} />}
    </figure>
  );
}
