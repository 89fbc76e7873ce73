import { note } from "./terminal.js";

/** `npm start` passes on the Ctrl-C that the terminal has already sent, so one key press arrives twice. */
const ECHO_MS = 500;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export const EXIT_CANCELLED = 130;

/** Runs `work` with a signal that Ctrl-C, or a request to terminate, aborts. A second Ctrl-C leaves at once. */
export async function interruptible<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const stop = new AbortController();
  let firstAt = 0;
  const interrupt = (): void => {
    if (stop.signal.aborted) {
      if (performance.now() - firstAt > ECHO_MS) process.exit(EXIT_CANCELLED);
      return;
    }
    firstAt = performance.now();
    note("\nCancelling. Press Ctrl-C again to leave at once.");
    stop.abort();
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    return await work(stop.signal);
  } finally {
    const release = (): void => {
      for (const name of SIGNALS) process.off(name, interrupt);
    };
    // Unheard, the echo of a Ctrl-C that was dealt with quickly would end the process.
    if (stop.signal.aborted) setTimeout(release, ECHO_MS).unref();
    else release();
  }
}
