/** Every code a {@link TurnholdError} can carry. A code keeps its meaning for ever; docs/errors.md explains each. */
export const ERROR_CODES = [
  "invalid_settings",
  "invalid_request",
  "dependency_missing",
  "closed",
  "internal_error",
  "server_unreachable",
  "unauthenticated",

  "database_required",
  "database_unavailable",
  "schema_incompatible",
  "persistence_failed",

  "session_not_found",
  "session_exists",
  "run_not_found",
  "run_busy",
  "idempotency_conflict",
  "queue_full",
  "server_busy",
  "stream_expired",
  "run_unclaimed",
  "lease_lost",
  "turn_timeout",
  "approval_lost",
  "approval_expired",
  "permission_denied",

  "component_not_found",
  "component_conflict",
  "factory_failed",
  "step_failed",

  "sandbox_unavailable",
  "image_missing",
  "image_build_failed",
  "computer_busy",
  "computer_lost",
  "guest_incompatible",
  "guest_misbehaved",
  "out_of_memory",
  "workspace_full",
  "source_unavailable",
  "setup_failed",
  "environment_not_found",
  "git_failed",
  "merge_conflict",
  "push_rejected",

  "harness_failed",
  "native_state_missing",
  "policy_unsupported",
  "stopped_by_hook",
  "limit_reached",
  "output_invalid",

  "credentials_missing",
  "model_unauthorized",
  "model_rate_limited",
  "model_quota_exhausted",
  "model_unavailable",
  "model_unreachable",
  "model_rejected",
  "relay_refused",

  "file_not_found",
  "file_conflict",
  "checkpoint_not_found",
  "checkpoint_corrupt",
  "checkpoint_too_large",
  "checkpoint_store_failed",
  "draft_not_found",
  "service_not_found",
  "service_unavailable",
  "preview_not_found",
  "terminal_not_found",
  "replica_unreachable",
  "session_moved_on",
] as const;

/**
 * What went wrong. Later releases may add codes.
 *
 * @example
 * const passing: ErrorCode[] = ["queue_full", "model_rate_limited"];
 */
export type ErrorCode = (typeof ERROR_CODES)[number];

type TokenFault = "token_expired" | "token_invalid";

/**
 * An error as data: on a run, in an event, or on its way out of a guest.
 *
 * @example
 * if (run.error?.code === "turn_timeout") console.log(run.error.message);
 */
export interface Failure {
  code: ErrorCode;
  message: string;
}

/**
 * The one error class. Branch on `code`; `message` gives the cause and the remedy, and may change.
 *
 * @example
 * try {
 *   await agent.run("Hello", { sessionId });
 * } catch (error) {
 *   if (error instanceof TurnholdError && error.code === "queue_full") retryLater();
 * }
 */
export class TurnholdError extends Error {
  override readonly name = "TurnholdError";
  readonly code: ErrorCode;
  /** From `turnhold/client`: the HTTP status, and the run that was accepted all the same. */
  declare readonly status?: number;
  declare readonly runId?: string;
  /** With `unauthenticated`, when a token was sent: whether it has only expired. */
  declare readonly reason?: TokenFault;

  constructor(
    code: ErrorCode,
    message: string,
    options?: ErrorOptions & { status?: number; runId?: string; reason?: TokenFault },
  ) {
    super(message, options);
    this.code = code;
    if (options?.status !== undefined) this.status = options.status;
    if (options?.runId !== undefined) this.runId = options.runId;
    if (options?.reason !== undefined) this.reason = options.reason;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TurnholdError {
  return error instanceof TurnholdError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses is an AggregateError with an empty message.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or Postgres error, such as `ENOENT` or `23505`. */
export function systemCodeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function toFailure(error: unknown, otherwise: ErrorCode = "internal_error"): Failure {
  return { code: error instanceof TurnholdError ? error.code : otherwise, message: messageOf(error) };
}

export function replyCut(remedy = "Ask for less at once, or for the work in smaller steps."): TurnholdError {
  return new TurnholdError("limit_reached", `The model's reply was cut off at its token limit. ${remedy}`);
}

export function replyFailed(detail: string): TurnholdError {
  return new TurnholdError("model_unavailable", `The model failed in mid-reply (${detail}). Try the turn again.`);
}

export function replyRefused(detail: string): TurnholdError {
  const cause = `The model, or its provider's safety filter, refused to answer (${detail}).`;
  return new TurnholdError("model_rejected", `${cause} Reword the message, or use another model.`);
}

export function contextFull(
  detail: string,
  remedy = "Compacting did not make room. Send a shorter message or smaller attachments, rewind the session, or start a new one.",
): TurnholdError {
  return new TurnholdError(
    "model_rejected",
    `The conversation does not fit the model's context (${detail}). ${remedy}`,
  );
}

export function quotaExhausted(detail: string): TurnholdError {
  const cause = `The model API's account has no credit left, or has reached its spending limit (${detail}).`;
  return new TurnholdError("model_quota_exhausted", `${cause} Add credit or raise the limit, then run the turn again.`);
}

/** The APIs give these causes under a plain 400 or 429. Not "exceeded your current quota": that is Gemini's rate limit. */
const NO_QUOTA =
  /insufficient_quota|billing_(error|hard_limit)|spend_limit|credit balance|specified .{0,20}usage limit/i;
const NO_ROOM = /context[_ ](length|window|limit)|(prompt|input) is too long|input token count.{0,40}exceeds/i;
const BY_POLICY = /content_filter|(content|cyber|bio)_policy|(usage|content filtering) polic/i;

export interface ModelErrorHints {
  /** The error's type and code, as the API gave them. */
  kind?: string;
  /** The remedy for a full context, where compaction is not what failed. */
  whenFull?: string;
}

function remedyFor(status: number, detail: string): [ErrorCode, string] {
  if (status === 401) return ["model_unauthorized", "Check the API key."];
  if (status === 403) return ["model_unauthorized", "Check the API key, and that its account may use this model."];
  if (status === 429) return ["model_rate_limited", "Wait, or raise the account's limit."];
  if (status >= 500) return ["model_unavailable", "Try the turn again later."];
  if (status === 404) return ["model_rejected", "Check the model name and baseUrl."];
  if (status < 400) return ["model_rejected", "No redirect is followed, so correct baseUrl."];
  if (status === 413) {
    const remedy = "Send smaller attachments. If earlier ones fill it, rewind the session or start a new one.";
    return ["model_rejected", `The request is too large. ${remedy}`];
  }
  const suspects = /\bmodel\b/i.test(detail) ? "the model name" : "the message, its attachments";
  return ["model_rejected", `Check ${suspects} and the agent's settings.`];
}

const answered = (status: number): string => `The model API answered ${status} (`;

/** The error for a model API's answer with this HTTP status, or for no answer at all. */
export function modelError(status: number | undefined, detail: string, hints: ModelErrorHints = {}): TurnholdError {
  if (status === undefined) {
    return new TurnholdError("model_unreachable", `The model API could not be reached (${detail}). Check baseUrl.`);
  }
  const said = `${hints.kind} ${detail}`;
  if (status === 402 || (status < 500 && NO_QUOTA.test(said))) return quotaExhausted(detail);
  if (status === 400 && NO_ROOM.test(said)) return contextFull(detail, hints.whenFull);
  if (status === 400 && BY_POLICY.test(said)) return replyRefused(detail);
  const [code, remedy] = remedyFor(status, detail);
  return new TurnholdError(code, `${answered(status)}${detail}). ${remedy}`);
}

/** Whether {@link modelError} made this for that status, or for no answer. Only its code and message leave a guest. */
export function isModelErrorFor(status: number | undefined, { code, message }: Failure): boolean {
  return status === undefined ? code === "model_unreachable" : message.startsWith(answered(status));
}

/** For a write that Postgres refused. An error that already has a code keeps it. */
export function persistenceFailed(what: string, error: unknown): TurnholdError {
  if (error instanceof TurnholdError) return error;
  const message = `The database refused to store ${what} (${messageOf(error)}). Check its disk and its log.`;
  return new TurnholdError("persistence_failed", message, { cause: error });
}

export function outOfMemory(): TurnholdError {
  const remedy = "Use less, or raise the sandbox's memoryBytes; files in the computer count towards it.";
  return new TurnholdError("out_of_memory", `The computer ran out of memory and a process was killed. ${remedy}`);
}

/** Reports trouble in background work, which has no caller to throw to. */
export function warn(what: string, error: unknown): void {
  process.emitWarning(`${what}: ${messageOf(error)}`, { type: "TurnholdWarning", code: toFailure(error).code });
}

/**
 * A failure that may pass by itself: a service is silent, overloaded or full. A wrong setting is never one. When a
 * provider or a store throws it, runs wait for the service instead of failing.
 *
 * @example
 * if (response.status === 503) throw new TransientError("sandbox_unavailable", "The machine service is restarting.");
 */
export class TransientError extends TurnholdError {}
