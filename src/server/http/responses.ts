import { type ErrorCode, TurnholdError } from "../../protocol/errors.js";
import type { WireError } from "../../protocol/wire/fields.js";

/** Ends a request with this answer. */
export class HttpError extends Error {
  readonly status: number;
  readonly body: WireError;
  readonly headers: Record<string, string>;

  constructor(status: number, body: string | WireError, headers: Record<string, string> = {}) {
    super(typeof body === "string" ? body : `HTTP ${status}`);
    this.status = status;
    this.body = typeof body === "string" ? { detail: body } : body;
    this.headers = headers;
  }
}

const STATUS_OF: Partial<Record<ErrorCode, number>> = {
  invalid_request: 400,
  permission_denied: 403,
  component_not_found: 404,
  file_not_found: 404,
  checkpoint_not_found: 404,
  session_not_found: 404,
  run_not_found: 404,
  idempotency_conflict: 409,
  component_conflict: 409,
  session_exists: 409,
  run_busy: 409,
  limit_reached: 409,
  checkpoint_too_large: 413,
  queue_full: 429,
  closed: 503,
  database_unavailable: 503,
  schema_incompatible: 503,
};

export const RETRY_SOON = { "retry-after": "2" };

/** The message of an error that is not ours may hold anything, so it goes only to the log. */
export const UNEXPECTED = "The server failed unexpectedly. Its log has the cause.";

export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (!(error instanceof TurnholdError))
    return new HttpError(500, { detail: UNEXPECTED, error_type: "internal_error" });
  const status = STATUS_OF[error.code] ?? 500;
  const headers = status === 429 || status === 503 ? RETRY_SOON : {};
  return new HttpError(status, { detail: error.message, error_type: error.code }, headers);
}

export function json(body: unknown, status = 200, headers: Record<string, string> = {}): Response {
  return new Response(JSON.stringify(body), { status, headers: { "content-type": "application/json", ...headers } });
}

export const noContent = (): Response => new Response(null, { status: 204 });

/** Text from a request, made fit for a message. */
export const quoted = (text: string): string => JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text);
