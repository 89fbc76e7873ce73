import { type ErrorCode, hasCode, messageOf, TurnholdError } from "../core/errors.js";
import type { WireError } from "../wire/fields.js";

/** For the answers that have no `error_type`. */
export const CODE_OF: Record<number, ErrorCode> = {
  401: "unauthenticated",
  403: "permission_denied",
  404: "component_not_found",
  429: "queue_full",
  500: "internal_error",
  503: "closed",
};

export function unreachable(url: string, cause: unknown): TurnholdError {
  // Node's fetch says only "fetch failed", and keeps the reason in its cause.
  const reason = messageOf(cause instanceof Error && cause.cause ? cause.cause : cause);
  const message = `No answer from ${url} (${reason}). Check the URL, and that the server is running.`;
  return new TurnholdError("server_unreachable", message, { cause });
}

export function notTurnhold(url: string, { status, headers }: Response): TurnholdError {
  const answer = `${status} with ${headers.get("content-type") ?? "no content"}`;
  const message = `${url} answered ${answer}, as turnhold would not. Check the URL and any proxy before it.`;
  return new TurnholdError("server_unreachable", message, { status });
}

function wireErrorIn(text: string): WireError | undefined {
  try {
    const body = JSON.parse(text);
    return typeof body.detail === "string" || Array.isArray(body.detail) ? body : undefined;
  } catch {
    return undefined;
  }
}

export async function refusal(url: string, response: Response): Promise<TurnholdError> {
  const { status } = response;
  const body = wireErrorIn(await response.text());
  if (!body) return notTurnhold(url, response);
  const { detail, error_type: code = CODE_OF[status] ?? "invalid_request", run_id: runId, reason } = body;
  const message =
    typeof detail === "string" ? detail : detail.map(({ loc, msg }) => `${loc.slice(1).join(".")}: ${msg}`).join("; ");
  return new TurnholdError(code, message, { status, runId, reason });
}

/** Whether the same request may fare better a moment later. */
export function isPassing(error: TurnholdError): boolean {
  if (error.status !== undefined) return [429, 502, 503, 504].includes(error.status);
  return hasCode(error, "server_unreachable", "database_unavailable", "closed");
}
