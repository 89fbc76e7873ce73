import type { ReactNode } from "react";
import { Pie, PieChart, Tooltip } from "recharts";
import { plural } from "../ui/format.js";
import { colorOf } from "./chart-colors.js";
import { percentage, sharesOf, wholeNumber } from "./chart-data.js";
import { fitNames, LINE_HEIGHT } from "./chart-labels.js";
import type { PlotProps } from "./chart-series.js";
import { Label } from "./chart-text.js";

/** From the pie's edge to its labels. */
const LEADER = 18;
const MOST_A_SIDE = 10;

/** `x` and `y` are those of the slice's middle on a circle of radius 1. */
interface Slice {
  at: number;
  share: number;
  x: number;
  y: number;
}

/** The slices that get a label, on the right and on the left, from the top. Of too many, the largest. */
function sidesOf(shares: number[]): Slice[][] {
  let before = 0;
  const all = shares.flatMap((share, at) => {
    const angle = 2 * Math.PI * (before + share / 2);
    before += share;
    return share > 0 ? [{ at, share, x: Math.sin(angle), y: -Math.cos(angle) }] : [];
  });
  return [all.filter(({ x }) => x >= 0), all.filter(({ x }) => x < 0)].map((side) =>
    side
      .sort((one, other) => other.share - one.share)
      .slice(0, MOST_A_SIDE)
      .sort((one, other) => one.y - other.y),
  );
}

/** Gives each of a side's labels its height on the page, as near its slice as the others allow. */
function spread(side: Slice[], radius: number, pitch: number, height: number): (Slice & { middle: number })[] {
  let free = pitch / 2;
  return side.map((slice, place) => {
    const wanted = height / 2 + slice.y * (radius + LEADER);
    const middle = Math.min(Math.max(free, wanted), height - (side.length - place - 0.5) * pitch);
    free = middle + pitch;
    return { ...slice, middle };
  });
}

export function PiePlot({ chart, width, measure }: PlotProps): ReactNode {
  const { rows } = chart;
  const shares = sharesOf(chart);
  const radius = Math.min(95, width * 0.18);
  const sides = sidesOf(shares);
  const most = Math.max(...sides.map((side) => side.length));
  const labelled = sides.flat().map(({ at }) => rows[at]?.name ?? "");
  const names = fitNames(labelled, width / 2 - radius - LEADER - 4, most > 6 ? 1 : 2, measure);
  const pitch = (Math.max(1, ...names.map((lines) => lines.length)) + 1) * LINE_HEIGHT + 4;
  const height = Math.ceil(Math.max(2 * radius + pitch + LEADER, most * pitch));
  const callouts = sides.flatMap((side) => spread(side, radius, pitch, height));
  const unlabelled = shares.filter((share) => share > 0).length - callouts.length;
  const negative = rows.filter(({ values: [value] }) => (value ?? 0) < 0).length;
  const slices = rows.map(({ name, values: [amount] }, at) => ({
    ...{ name, amount, share: shares[at] },
    fill: colorOf(at, rows.length),
  }));
  return (
    <>
      <PieChart width={width} height={height} margin={{ top: 0, right: 0, bottom: 0, left: 0 }}>
        <Pie
          data={slices}
          dataKey="share"
          startAngle={90}
          endAngle={-270}
          innerRadius={radius * 0.55}
          outerRadius={radius}
          stroke="var(--surface)"
          strokeWidth={rows.length > 40 ? 0 : 1.5}
          isAnimationActive={false}
        />
        {callouts.map(({ at, share, x, y, middle }, place) => {
          const side = x < 0 ? -1 : 1;
          const beyond = (distance: number): string => `${width / 2 + x * distance},${height / 2 + y * distance}`;
          const end = width / 2 + side * (radius + LEADER);
          return (
            <g key={at}>
              <polyline
                points={`${beyond(radius)} ${beyond(radius + 8)} ${end - side * 3},${middle}`}
                fill="none"
                stroke={colorOf(at, rows.length)}
              />
              <Label
                lines={[...(names[place] ?? []), percentage(share)]}
                textAnchor={side < 0 ? "end" : "start"}
                transform={`translate(${end} ${middle})`}
              />
            </g>
          );
        })}
        <Tooltip
          separator=": "
          formatter={(_share, _name, { payload }) => wholeNumber(payload.amount)}
          isAnimationActive={false}
        />
      </PieChart>
      {unlabelled > 0 && (
        <small className="remark">There is no room to label {plural(unlabelled, "smaller slice")}.</small>
      )}
      {negative > 0 && <small className="remark">A pie cannot show its {plural(negative, "negative value")}.</small>}
    </>
  );
}
