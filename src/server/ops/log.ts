import { pino } from "pino";
import { systemCodeOf } from "../../protocol/errors.js";
import type { AttemptEnd } from "../../runs/attempt.js";
import type { ServedRequest } from "../app.js";
import type { Logger } from "./logger.js";

const PROBE = /^\/(health|ready|metrics)$/;

/** JSON lines on standard error, unless the user gave a logger or `false`. */
export function chooseLogger(given: Logger | false | undefined): Logger {
  if (given) return given;
  const formatters = { level: (level: string) => ({ level }) };
  return pino({ enabled: given !== false, formatters, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);
}

export function logRequest(logger: Logger, { method, route, status, ms }: ServedRequest): void {
  const level = status >= 500 ? "warn" : status < 400 && PROBE.test(route) ? "debug" : "info";
  logger[level]({ method, route, status, ms: Math.round(ms) }, "request");
}

export function logAttempt(logger: Logger, end: AttemptEnd): void {
  const { code, ms } = end;
  logger[code === undefined ? "info" : "warn"]({ ...end, ms: Math.round(ms) }, "attempt");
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
