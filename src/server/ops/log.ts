import { pino } from "pino";
import { type Failure, systemCodeOf } from "../../core/errors.js";
import type { AttemptEnd } from "../../queue/attempt.js";
import type { Dependency } from "../../queue/dependency.js";
import type { ServedRequest } from "../app.js";
import { toHttpError } from "../http/responses.js";
import type { Logger } from "../options.js";
import { PREVIEW_ROUTE } from "../previews/proxy.js";

const PROBE = /^\/(health|ready|metrics)$/;

/** JSON lines on standard error, unless the user gave a logger or `false`. */
export function chooseLogger(given: Logger | false | undefined): Logger {
  if (given) return given;
  const formatters = { level: (level: string) => ({ level }) };
  return pino({ enabled: given !== false, formatters, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);
}

export function logRequest(logger: Logger, { method, route, status, ms }: ServedRequest): void {
  // A preview's page makes hundreds of requests, and their statuses are its service's.
  const isRoutine = route === PREVIEW_ROUTE || (status < 400 && PROBE.test(route));
  const level = isRoutine ? "debug" : status >= 500 ? "warn" : "info";
  logger[level]({ method, route, status, ms: Math.round(ms) }, "request");
}

/** What would have been another status than 500, had the answer not begun, is no fault of the server's. */
export function logFailedRequest(logger: Logger, error: unknown): void {
  const { status, body } = toHttpError(error);
  if (status === 500) logError(logger, error, "request failed");
  else logger.warn({ status, code: body.error_type }, "answer broken off");
}

export function logAttempt(logger: Logger, end: AttemptEnd): void {
  const { code, ms } = end;
  logger[code === undefined ? "info" : "warn"]({ ...end, ms: Math.round(ms) }, "attempt");
}

/** A probe's failure holds nothing that a user wrote, so its message is logged. */
export function logOutage(logger: Logger, { kind, key: id }: Dependency, failure: Failure | undefined): void {
  if (failure) logger.error({ kind, id, code: failure.code, problem: failure.message }, "dependency down");
  else logger.info({ kind, id }, "dependency up");
}

/** An error's class, code and stack, but never its message: those of parsers and of Postgres quote their input. */
export function logError(logger: Logger, error: unknown, message: string): void {
  if (!(error instanceof Error)) {
    logger.error({ error: typeof error }, message);
    return;
  }
  const { stack = "" } = error;
  const start = stack.indexOf(error.message);
  const lines = start < 0 ? [] : stack.slice(start + error.message.length).split("\n");
  const frames = lines.filter((line) => /^ {4}at /.test(line)).map((line) => line.slice("    at ".length));
  logger.error(
    { error: error.name, code: systemCodeOf(error), cause: systemCodeOf(error.cause), stack: frames },
    message,
  );
}
