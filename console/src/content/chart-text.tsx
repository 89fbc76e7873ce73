// biome-ignore-all lint/suspicious/noArrayIndexKey: a line is its place
import type { ComponentProps, ReactNode } from "react";
import { LINE_HEIGHT, type Measure } from "./chart-labels.js";

/** Measures text in the element's font. */
export function measureIn(element: Element): Measure {
  const canvas = document.createElement("canvas").getContext("2d") as CanvasRenderingContext2D;
  const { fontSize, fontFamily } = getComputedStyle(element);
  canvas.font = `${fontSize} ${fontFamily}`;
  return (text) => canvas.measureText(text).width;
}

interface LabelProps extends Pick<ComponentProps<"text">, "textAnchor" | "transform"> {
  lines: string[];
  /** Whether the lines hang from the origin, or are centred on it. */
  hangs?: boolean;
}

export function Label({ lines, hangs = false, ...placing }: LabelProps): ReactNode {
  const first = hangs ? 0.5 : (1 - lines.length) / 2;
  return (
    <text className="name" dominantBaseline="central" {...placing}>
      {lines.map((line, at) => (
        <tspan key={at} x={0} y={(first + at) * LINE_HEIGHT}>
          {line}
        </tspan>
      ))}
    </text>
  );
}
