import {
  contextFull,
  modelError,
  quotaExhausted,
  replyCut,
  replyFailed,
  replyRefused,
  TurnholdError,
} from "../../core/errors.js";
import { mayPass } from "../../core/model-fault.js";
import type { TurnError } from "./protocol.js";

/** Codex names these causes and drops the status that they came with. */
const STATUS_OF: Record<string, number> = {
  unauthorized: 401,
  modelNotFound: 404,
  rateLimitExceeded: 429,
  flexUnavailable: 429,
  internalServerError: 500,
  serverOverloaded: 503,
  badRequest: 400,
  policyCapacityUnavailable: 503,
};

const FAILURE_OF: Record<string, (detail: string) => TurnholdError> = {
  contextWindowExceeded: contextFull,
  usageLimitExceeded: quotaExhausted,
  apiKeySpendLimitExceeded: quotaExhausted,
  projectSpendLimitExceeded: quotaExhausted,
  organizationSpendLimitExceeded: quotaExhausted,
  cyberPolicy: replyRefused,
  bioPolicy: replyRefused,
  misalignmentPolicyViolation: replyRefused,
};

const NETWORK_FAULT =
  /connection|error sending request|error decoding|transport error|stream closed|timed out|timeout/i;

/** Codex puts this before a broken connection, and also before an error that the API sent inside its stream. */
const STREAM_ENDED = "stream disconnected before completion: ";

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

/** OpenAI gives summaries of reasoning only for some models, and only to an organization that it has verified. */
export function refusesSummaries(error: TurnError): boolean {
  return statusOf(error) === 400 && /reasoning[. ]summar/i.test(`${error.message} ${error.additionalDetails}`);
}

/** A failure that may pass. Codex retries some only with a Retry-After, and the others only as often as it is set to. */
export function isWorthRetrying(error: TurnError): boolean {
  return mayPass({ error: failureOf(error) });
}

export function failureOf(error: TurnError): TurnholdError {
  const { codexErrorInfo: info } = error;
  const detail = (error.additionalDetails ?? error.message).slice(0, 1000);
  const named = typeof info === "string" && FAILURE_OF[info];
  if (named) return named(detail);
  const status = statusOf(error);
  if (status !== undefined) return modelError(status, detail);
  if (/reason: max_output_tokens/.test(detail)) return replyCut();
  if (/reason: content_filter|usage polic/.test(detail)) return replyRefused(detail.replace(STREAM_ENDED, ""));
  if (NETWORK_FAULT.test(detail)) return modelError(undefined, detail);
  if (detail.includes(STREAM_ENDED)) return replyFailed(detail.replace(STREAM_ENDED, ""));
  return new TurnholdError("harness_failed", `Codex could not finish the turn: ${detail}`);
}
