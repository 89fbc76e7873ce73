import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useLayoutEffect, useRef } from "react";

/** Longer lines are cut: a browser lays out a very long one slowly. */
export const MAX_COLUMNS = 2000;
export const LINE_HEIGHT = 20;

export const cutLine = (line: string): string => (line.length > MAX_COLUMNS ? `${line.slice(0, MAX_COLUMNS)} …` : line);

interface LinesProps {
  label: string;
  count: number;
  /** Of the longest line, so that the width does not change with what is in view. */
  columns: number;
  heightOf?(index: number): number;
  /** Must change whenever `heightOf` does. */
  keyOf?(index: number): string | number;
  row(index: number): ReactNode;
  /** What stays at the top while this line is the first in view. */
  pinned?(index: number): ReactNode;
  /** The line to bring into the middle of the view, at first and whenever this changes. */
  centred?: number | undefined;
}

/** Any number of lines, of which only those in view are in the page. */
export function Lines({
  label,
  count,
  columns,
  heightOf = () => LINE_HEIGHT,
  keyOf,
  row,
  pinned,
  centred,
}: LinesProps): ReactNode {
  const frame = useRef<HTMLElement>(null);
  const list = useVirtualizer({
    count,
    getScrollElement: () => frame.current,
    estimateSize: heightOf,
    getItemKey: keyOf,
    overscan: 20,
  });
  useLayoutEffect(() => {
    if (centred !== undefined) list.scrollToIndex(centred, { align: "center" });
  }, [centred, list]);
  const items = list.getVirtualItems();
  const size = {
    height: list.getTotalSize(),
    paddingTop: items[0]?.start,
    minWidth: `${Math.min(columns, MAX_COLUMNS) + 16}ch`,
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it
    <section ref={frame} className="scroll lines" aria-label={label} tabIndex={0}>
      <div className="pinned">{pinned?.(list.range?.startIndex ?? 0)}</div>
      <div style={size}>
        {items.map(({ key, index, size: height }) => (
          <div key={key} style={{ height }}>
            {row(index)}
          </div>
        ))}
      </div>
    </section>
  );
}
