import { type RefObject, useEffect, useLayoutEffect, useState } from "react";

const IN_USE = ":hover, :has(:focus-visible, dialog[open])";

interface Shown<Row> {
  view: string | undefined;
  rows: Row[];
  isHeld: boolean;
}

/** The same rows in the same places, brought up to date, and then those that are new. */
function inPlace<Row>(shown: Row[], rows: Row[], idOf: (row: Row) => string): Row[] {
  const merged = new Map([...shown, ...rows].map((row) => [idOf(row), row]));
  // A pointer may rest on a busy list for hours.
  return [...merged.values()].slice(0, Math.max(shown.length, rows.length + 100));
}

/**
 * The rows of a list that is polled. While the pointer or the keyboard's focus is in it, none moves or goes, and new
 * ones come last. `view` names what the user asked to see, and is undefined while the rows are still another view's.
 */
export function useSteadyRows<Row>(
  list: RefObject<HTMLElement | null>,
  rows: Row[],
  idOf: (row: Row) => string,
  view: string | undefined,
): Row[] {
  const [shown, setShown] = useState<Shown<Row>>({ view, rows, isHeld: false });
  useLayoutEffect(() => {
    const isInUse = view !== undefined && list.current?.matches(IN_USE);
    setShown((last) =>
      isInUse && last.view === view
        ? { view, rows: inPlace(last.rows, rows, idOf), isHeld: true }
        : { view, rows, isHeld: false },
    );
  }, [list, rows, idOf, view]);
  useEffect(() => {
    if (!shown.isHeld) return;
    // No event tells of a focused element that was removed, or of a dialog that closed away from the pointer.
    const timer = setInterval(() => list.current?.matches(IN_USE) || setShown({ view, rows, isHeld: false }), 300);
    return () => clearInterval(timer);
  }, [list, rows, view, shown.isHeld]);
  return shown.rows;
}
