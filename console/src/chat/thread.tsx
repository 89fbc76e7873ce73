import { ArrowDown } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { IconButton } from "../ui/buttons.js";

const NEAR_END = 48;

interface ThreadProps {
  children: ReactNode;
  /** A change takes it to its end again. */
  sent: number;
  /** Names its first turn. What is added before that does not move what is in view. */
  first: string | undefined;
}

/** Stays at its end as it grows, until the reader scrolls up. */
export function Thread({ children, sent, first }: ThreadProps): ReactNode {
  const frame = useRef<HTMLDivElement>(null);
  const position = useRef({ follows: true, top: 0, fromEnd: 0 });
  const [isAway, setAway] = useState(false);

  function toEnd(): void {
    position.current.follows = true;
    frame.current?.scrollTo({ top: frame.current.scrollHeight });
  }

  function track({ scrollTop: top, scrollHeight, clientHeight }: HTMLElement): void {
    // Growth alone also leaves the end behind, so only a move upwards counts as leaving it.
    const isNear = scrollHeight - top - clientHeight < NEAR_END;
    const follows = isNear || (position.current.follows && top >= position.current.top);
    position.current = { follows, top, fromEnd: scrollHeight - top };
    setAway(!follows);
  }

  // biome-ignore lint/correctness/useExhaustiveDependencies: `sent` is there to run it again
  useLayoutEffect(() => {
    toEnd();
    const observer = new ResizeObserver(() =>
      position.current.follows ? toEnd() : frame.current && track(frame.current),
    );
    for (const element of [frame.current, frame.current?.firstElementChild]) if (element) observer.observe(element);
    return () => observer.disconnect();
  }, [sent]);

  useLayoutEffect(() => {
    const { follows, fromEnd } = position.current;
    if (first && !follows) frame.current?.scrollTo({ top: frame.current.scrollHeight - fromEnd });
  }, [first]);

  return (
    <div className="thread">
      <div
        ref={frame}
        className="scroll"
        onScroll={({ currentTarget }) => track(currentTarget)}
        onClickCapture={({ target }) => {
          // What the reader unfolds stays where it is.
          if ((target as Element).closest(":is(.tool, .message, .fold:not(.held-in-view)) [aria-expanded=false]"))
            position.current.follows = false;
        }}
      >
        <div className="turns">{children}</div>
      </div>
      {isAway && <IconButton className="to-end" icon={ArrowDown} label="Go to the end" onClick={toEnd} />}
    </div>
  );
}
