import { useEffect, useEffectEvent, useState } from "react";
import { TurnholdError } from "../../../src/client/index.js";

const RETRY_MS = 5000;

/** The files that the workspace shows. */
export interface Snapshot {
  sessionId: string;
  /** What the reader chose: a turn, or "latest". While it is the same, what is on the screen is changed in place. */
  view: string;
  /** The checkpoint or the open run that this comes to now. */
  at: string;
  /** Changes whenever the files do. */
  revision: string;
  /** They are those of a turn that has not ended. */
  isOpen: boolean;
}

/** For a query that is keyed by the view. If its files can change, it is kept only while `useReread` looks after it. */
export const cachingOf = ({ view, isOpen }: Snapshot): { staleTime: number; gcTime: number } => ({
  staleTime: Number.POSITIVE_INFINITY,
  gcTime: view === "latest" || isOpen ? 0 : 30_000,
});

/** Calls `reread` when the view's files have changed: one call at a time, and none while `isBusy`. */
export function useReread({ view, revision }: Snapshot, isBusy: boolean, reread: () => Promise<unknown>): void {
  const [read, setRead] = useState({ view, revision });
  const [isReading, setReading] = useState(false);
  if (read.view !== view) setRead({ view, revision });
  const begin = useEffectEvent(async () => {
    setReading(true);
    try {
      await reread();
      setRead((last) => (last.view === view ? { view, revision } : last));
    } catch (error) {
      // That a file is gone is an answer.
      if (error instanceof TurnholdError && error.status === 404) setRead({ view, revision });
      else await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    setReading(false);
  });
  const isDue = read.revision !== revision && !isBusy && !isReading;
  useEffect(() => {
    if (isDue) void begin();
  }, [isDue]);
}
