import { note } from "./terminal.js";

/** `npm start` passes on the Ctrl-C that the terminal has already sent, so one key press arrives twice. */
const ECHO_MS = 500;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export const EXIT_CANCELLED = 130;

/** Aborts at Ctrl-C, or a request to terminate. A second one leaves at once. */
export function stopRequest(): { signal: AbortSignal; release(): void } {
  const stop = new AbortController();
  let firstAt = 0;
  const interrupt = (): void => {
    if (!stop.signal.aborted) {
      firstAt = performance.now();
      stop.abort();
    } else if (performance.now() - firstAt > ECHO_MS) process.exit(EXIT_CANCELLED);
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  const release = (): void => {
    for (const name of SIGNALS) process.off(name, interrupt);
  };
  return { signal: stop.signal, release };
}

/** Runs `work` with the signal of a {@link stopRequest}. */
export async function interruptible<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const { signal, release } = stopRequest();
  signal.addEventListener("abort", () => note("\nCancelling. Press Ctrl-C again to leave at once."));
  try {
    return await work(signal);
  } finally {
    // Unheard, the echo of a Ctrl-C that was dealt with quickly would end the process.
    if (signal.aborted) setTimeout(release, ECHO_MS).unref();
    else release();
  }
}
