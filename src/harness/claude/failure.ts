import type { SDKAssistantMessageError, SDKResultMessage } from "@anthropic-ai/claude-agent-sdk";
import { contextFull, modelError, quotaExhausted, replyCut, replyRefused, TurnholdError } from "../../core/errors.js";
import { conversationMissing } from "../live-harness.js";
import type { TurnRequest } from "../turn.js";

export function limitReached(setting: "maxTurns" | "maxBudgetUsd"): TurnholdError {
  return new TurnholdError("limit_reached", `The turn reached its ${setting}. Raise it, or ask for less in one turn.`);
}

/** For errors that came without an HTTP status: inside a stream, or from Claude Code's own checks. */
const STATUS_OF: Partial<Record<SDKAssistantMessageError, number>> = {
  rate_limit: 429,
  overloaded: 529,
  invalid_request: 400,
  model_not_found: 404,
};

/** Claude Code has by then compacted, or asked the model to go on, as often as it is willing to. */
function namedFailure(
  { terminal_reason: reason, stop_reason: stop }: SDKResultMessage,
  cause: SDKAssistantMessageError | undefined,
  detail: string,
): TurnholdError | undefined {
  if (stop === "refusal") return replyRefused(detail);
  if (reason === "prompt_too_long" || reason === "blocking_limit" || reason === "rapid_refill_breaker") {
    return contextFull(detail);
  }
  if (cause === "billing_error") return quotaExhausted(detail);
  if (cause !== "max_output_tokens") return undefined;
  return /context window/.test(detail) ? contextFull(detail) : replyCut();
}

/** Why a result is a failure, if it is one. `cause` is the error on the turn's last assistant message. */
export function failureOf(
  result: SDKResultMessage,
  cause: SDKAssistantMessageError | undefined,
  { nativeId }: TurnRequest,
): TurnholdError | undefined {
  if (result.terminal_reason === "tool_deferred_unavailable") {
    return new TurnholdError(
      "harness_failed",
      "The tool of the call that waited for approval is no longer offered. Give it back to the agent, and run the turn again.",
    );
  }
  if (result.subtype === "success") {
    if (!result.is_error) return undefined;
    // Where it lists errors, the result is only the model's last message.
    const listed = "errors" in result && Array.isArray(result.errors) ? result.errors.join("; ") : "";
    const detail = (listed || result.result).slice(0, 1000);
    const named = namedFailure(result, cause, detail);
    if (named) return named;
    if (result.api_error_status) return modelError(result.api_error_status, detail);
    if (cause === "authentication_failed" || cause === "cloud_credential_error") {
      return new TurnholdError(
        "credentials_missing",
        `Claude Code has no credentials (${detail}). Set apiKey, ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN.`,
      );
    }
    if (cause) return modelError(STATUS_OF[cause], detail);
    return new TurnholdError("harness_failed", `Claude Code could not finish the turn: ${detail}`);
  }
  const detail = result.errors.join("; ").slice(0, 1000) || (result.terminal_reason ?? "it gave no reason");
  if (result.subtype === "error_max_turns") return limitReached("maxTurns");
  if (result.subtype === "error_max_budget_usd") return limitReached("maxBudgetUsd");
  if (result.subtype === "error_max_structured_output_retries") {
    return new TurnholdError("output_invalid", `No answer matched the output schema (${detail}). Simplify the schema.`);
  }
  if (nativeId && (result.startup_failure_reason === "resume_target_not_found" || detail.includes("--resume"))) {
    return conversationMissing(nativeId, "Claude Code found no transcript with any history");
  }
  return new TurnholdError("harness_failed", `Claude Code could not finish the turn: ${detail}`);
}
