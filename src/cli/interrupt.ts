import { note } from "./terminal.js";

/** `npm start` passes on the Ctrl-C that the terminal has already sent, so one key press arrives twice. */
const ECHO_MS = 500;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export const EXIT_CANCELLED = 130;

/** Hears Ctrl-C and requests to terminate, less their echoes. Returns the function that stops that. */
function onSignals(act: (name: NodeJS.Signals) => void): () => void {
  let lastAt = Number.NEGATIVE_INFINITY;
  const hear = (name: NodeJS.Signals): void => {
    if (performance.now() - lastAt <= ECHO_MS) return;
    lastAt = performance.now();
    act(name);
  };
  for (const name of SIGNALS) process.on(name, hear);
  return () => {
    for (const name of SIGNALS) process.off(name, hear);
  };
}

/** Unheard, the echo of a Ctrl-C that was dealt with quickly would end the process. */
function absorbEcho(): void {
  const ignore = (): void => {};
  for (const name of SIGNALS) process.on(name, ignore);
  setTimeout(() => {
    for (const name of SIGNALS) process.off(name, ignore);
  }, ECHO_MS).unref();
}

/** Aborts at Ctrl-C, or a request to terminate. A second one leaves at once. */
export function stopRequest(): { signal: AbortSignal; release(): void } {
  const stop = new AbortController();
  const release = onSignals(() => (stop.signal.aborted ? process.exit(EXIT_CANCELLED) : stop.abort()));
  return { signal: stop.signal, release };
}

/** Runs `work` with the signal of a {@link stopRequest}. */
export async function cancellable<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const { signal, release } = stopRequest();
  signal.addEventListener("abort", () => note("\nCancelling. Press Ctrl-C again to leave at once."));
  try {
    return await work(signal);
  } finally {
    if (signal.aborted) absorbEcho();
    release();
  }
}

/** The two ways in which a turn is asked to stop. */
export interface TurnStop {
  /** Commit the work so far. */
  interrupt: AbortSignal;
  /** Roll it back. */
  cancel: AbortSignal;
  either: AbortSignal;
}

/**
 * Runs a turn. Ctrl-C interrupts it, a second one cancels it, and a third leaves at once. A request to terminate cancels:
 * nobody has chosen to commit half a turn, and the draft leaves that choice open. It never overrules an interrupt.
 * Without `canKeep` there is nothing to commit, so the first Ctrl-C cancels.
 */
export async function interruptible<Result>(
  canKeep: boolean,
  work: (stop: TurnStop) => Promise<Result>,
): Promise<Result> {
  const [interrupt, cancel] = [new AbortController(), new AbortController()];
  const either = AbortSignal.any([interrupt.signal, cancel.signal]);
  let leavesNext = false;
  const release = onSignals((name) => {
    if (leavesNext) process.exit(EXIT_CANCELLED);
    if (name === "SIGINT" && canKeep && !interrupt.signal.aborted) {
      note("\nInterrupting, to keep the work so far. Press Ctrl-C again to discard it.");
      return interrupt.abort();
    }
    leavesNext = true;
    if (name !== "SIGINT" && interrupt.signal.aborted) return;
    note("\nCancelling. Press Ctrl-C again to leave at once.");
    cancel.abort();
  });
  try {
    return await work({ interrupt: interrupt.signal, cancel: cancel.signal, either });
  } finally {
    if (either.aborted) absorbEcho();
    release();
  }
}

/** Calls `act` when the signal aborts, or at once if it has. Returns the function that stops that. */
export function onAbort(signal: AbortSignal, act: () => void): () => void {
  if (signal.aborted) act();
  signal.addEventListener("abort", act);
  return () => signal.removeEventListener("abort", act);
}
