import { modelError, TurnholdError } from "../../protocol/errors.js";
import type { TurnError } from "./protocol.js";

/** Codex names these causes and drops the status that they came with. */
const STATUS_OF: Record<string, number> = {
  unauthorized: 401,
  modelNotFound: 404,
  rateLimitExceeded: 429,
  usageLimitExceeded: 429,
  apiKeySpendLimitExceeded: 429,
  projectSpendLimitExceeded: 429,
  organizationSpendLimitExceeded: 429,
  flexUnavailable: 429,
  internalServerError: 500,
  serverOverloaded: 503,
  badRequest: 400,
  contextWindowExceeded: 400,
  cyberPolicy: 400,
  bioPolicy: 400,
};

function statusOf({ codexErrorInfo: info, message }: TurnError): number | undefined {
  const status = typeof info === "string" ? STATUS_OF[info] : Object.values(info ?? {})[0]?.httpStatusCode;
  if (status) return status;
  const stated = /\bstatus:? (\d{3})\b/.exec(message)?.[1];
  // A 400 is passed on as its bare body.
  return stated ? Number(stated) : message.startsWith("{") ? 400 : undefined;
}

/** A refusal that will only be repeated, though Codex would retry it. */
export function isHopeless(error: TurnError): boolean {
  const status = statusOf(error) ?? 0;
  return status >= 400 && status < 500 && ![408, 409, 429].includes(status);
}

/** A passing refusal that Codex does not retry by itself unless it comes with a Retry-After. */
export function isWorthRetrying(error: TurnError): boolean {
  const info = error.codexErrorInfo;
  return typeof info === "string"
    ? info === "serverOverloaded" || info === "rateLimitExceeded"
    : statusOf(error) === 429;
}

export function failureOf(error: TurnError): TurnholdError {
  const status = statusOf(error);
  const detail = (error.additionalDetails ?? error.message).slice(0, 1000);
  const isNetwork = /stream disconnected|connection|error sending request|timed out/i.test(detail);
  if (status !== undefined || isNetwork) return modelError(status, detail);
  return new TurnholdError("harness_failed", `Codex could not finish the turn: ${detail}`);
}
