import { type ErrorCode, messageOf, TurnholdError } from "./errors.js";

/** Stops waiting for `work` when the signal aborts: for code that may ignore the signal, such as a user's function. */
export function abortable<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Never resolves, and rejects once the signal aborts. */
export function untilAborted(signal: AbortSignal): Promise<never> {
  return abortable(new Promise<never>(() => {}), signal);
}

/** Calls a function of the user's, which may throw, reject or hang. `failed` begins the message if it fails. */
export function callUser<Result>(
  call: () => Result | Promise<Result>,
  signal: AbortSignal,
  code: ErrorCode,
  failed: string,
): Promise<Result> {
  return abortable(Promise.resolve().then(call), signal).catch((cause: unknown) => {
    signal.throwIfAborted();
    throw new TurnholdError(code, `${failed}: ${messageOf(cause)}`, { cause });
  });
}
