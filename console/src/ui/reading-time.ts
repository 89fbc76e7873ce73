import { type RefObject, useCallback, useLayoutEffect, useRef, useState } from "react";

/** Longer than a slow double click, which systems allow 500 ms. */
const READING_MS = 700;

/** Where an element is in the window, and where it would be if nothing were scrolled. */
function positionOf(element: Element): { x: number; y: number; unscrolledX: number; unscrolledY: number } {
  const { x, y } = element.getBoundingClientRect();
  const position = { x, y, unscrolledX: x, unscrolledY: y };
  for (let parent = element.parentElement; parent; parent = parent.parentElement) {
    position.unscrolledX += parent.scrollLeft;
    position.unscrolledY += parent.scrollTop;
  }
  return position;
}

function isBehindDialog(element: Element): boolean {
  return document.querySelector("dialog[open]")?.contains(element) === false;
}

type Change = "moved" | "covered" | "appeared";

/**
 * Calls back when the page has moved the element by half its size, and when a dialog covers it or no longer does. The
 * user's own scrolling is no move.
 */
function watchPlace(element: HTMLElement, onChange: (change: Change) => void): () => void {
  let from = positionOf(element);
  let isCovered = false;
  let frame = 0;
  const isFar = (x: number, y: number): boolean =>
    Math.abs(x) > element.offsetWidth / 2 || Math.abs(y) > element.offsetHeight / 2;
  function check(): void {
    frame = 0;
    const to = positionOf(element);
    const isSeen = isFar(to.x - from.x, to.y - from.y);
    const isLaidOut = isFar(to.unscrolledX - from.unscrolledX, to.unscrolledY - from.unscrolledY);
    if (isSeen || isLaidOut) from = to;
    if (isCovered !== isBehindDialog(element)) {
      isCovered = !isCovered;
      onChange(isCovered ? "covered" : "appeared");
    } else if (isSeen && isLaidOut && !isCovered) onChange("moved");
  }
  function schedule(): void {
    frame ||= requestAnimationFrame(check);
  }
  const observer = new MutationObserver(schedule);
  const stopped = new AbortController();
  observer.observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true });
  for (const name of ["resize", "scroll"]) addEventListener(name, schedule, { capture: true, signal: stopped.signal });
  return () => {
    observer.disconnect();
    stopped.abort();
    cancelAnimationFrame(frame);
  };
}

interface ReadingTime {
  /** The target is too new to have been read. */
  isFresh: boolean;
  /** Whether a press that began at this time was aimed at what is there now. The focus follows a move; a pointer does not. */
  wasRead(pressedAt: number, byPointer: boolean): boolean;
}

/** Gives a person time to read a control's target after it has appeared, changed or moved. Without a target, none. */
export function useReadingTime(control: RefObject<HTMLElement | null>, target: string | undefined): ReadingTime {
  const since = useRef({ appeared: -READING_MS, moved: -READING_MS });
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  const [isFresh, setFresh] = useState(target !== undefined);
  const restart = useCallback((change: Change) => {
    setFresh(true);
    clearTimeout(timer.current);
    since.current[change === "moved" ? "moved" : "appeared"] =
      change === "covered" ? Number.POSITIVE_INFINITY : performance.now();
    if (change === "covered") return;
    // A little later than presses count again, so that what looks ready always is.
    timer.current = setTimeout(setFresh, READING_MS + 20, false);
  }, []);
  useLayoutEffect(() => {
    if (target === undefined || !control.current) return;
    restart("appeared");
    return watchPlace(control.current, restart);
  }, [control, target, restart]);
  return {
    isFresh: isFresh && target !== undefined,
    wasRead(pressedAt, byPointer) {
      const { appeared, moved } = since.current;
      return target === undefined || pressedAt >= (byPointer ? Math.max(appeared, moved) : appeared) + READING_MS;
    },
  };
}
