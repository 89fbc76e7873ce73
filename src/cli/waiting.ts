import { setTimeout as sleep } from "node:timers/promises";
import type { WireRun } from "../wire/run.js";
import { complain } from "./terminal.js";

const POLL_MS = 1000;

/** Tells the user of an outage that their run waits out, once for each reason. */
export function outageNotice(): (reason: string | undefined) => void {
  let told: string | undefined;
  return (reason) => {
    if (reason && reason !== told) complain(`${reason} Runs wait until it is back. Ctrl-C stops yours.`);
    told = reason;
  };
}

/** No event says why a run waits, so it is read for as long as `mayWait`. Returns the function that stops that. */
export function watchForOutage(read: (signal: AbortSignal) => Promise<WireRun>, mayWait: () => boolean): () => void {
  const stop = new AbortController();
  const { signal } = stop;
  const tell = outageNotice();
  const poll = async (): Promise<void> => {
    for (;;) {
      await sleep(POLL_MS, undefined, { signal });
      // A read that fails is for the run's own stream to report.
      const run = mayWait() ? await read(signal).catch(() => undefined) : undefined;
      if (run) tell(run.waiting_for?.reason);
    }
  };
  poll().catch(() => {});
  return () => stop.abort();
}
