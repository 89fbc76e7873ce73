import type { TurnholdError } from "./errors.js";

/** A request to the model that failed. */
export interface ModelFault {
  error: TurnholdError;
  /** The answer's HTTP status, or the one that an error inside a stream stands for. None for a broken connection. */
  status?: number | undefined;
  headers?: Record<string, string | string[] | undefined> | undefined;
  /** No model API answered: the connection was refused, the name or certificate is bad, or a web page came. */
  mayBeWrongAddress?: boolean;
}

const STATUS_BY_KIND: [RegExp, number][] = [
  [/authentication|permission|invalid_api_key/, 401],
  [/rate_limit|quota|spend_limit/, 429],
  [/invalid|context_length|too_large|not_found|not_included|billing|_policy|content_filter/, 400],
];

/** An error in mid-stream has a type or a code in place of an HTTP status. */
export function statusOfKind(kind: string): number {
  return STATUS_BY_KIND.find(([pattern]) => pattern.test(kind))?.[1] ?? 500;
}

/** Whether the same request may succeed later. */
export function mayPass({ error: { code }, status }: ModelFault): boolean {
  return status === 408 || ["model_unreachable", "model_unavailable", "model_rate_limited"].includes(code);
}
