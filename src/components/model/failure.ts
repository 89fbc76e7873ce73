import { messageOf, modelError, TurnholdError } from "../../protocol/errors.js";
import { withoutKeys } from "./redaction.js";

/** An error in mid-stream has a type or a code in place of an HTTP status. */
const STATUS_BY_KIND: [RegExp, number][] = [
  [/authentication|permission|invalid_api_key/, 401],
  [/rate_limit|quota/, 429],
  [/invalid|context_length|too_large|not_found/, 400],
];

/** The SDK's errors are told by name, since a provider package may bring its own copy of their classes. */
const UNSENDABLE = /^AI_(UnsupportedFunctionality|InvalidArgument|InvalidPrompt|NoSuchModel|LoadSetting)Error$/;

function statusOf(error: unknown, detail: string): number | undefined {
  const { statusCode } = Object(error);
  // Gemini answers a wrong key with a 400.
  if (statusCode === 400 && /API key (not valid|expired)/.test(detail)) return 401;
  if (statusCode >= 400) return statusCode;
  if (error instanceof Error) return undefined;
  const { type, code } = Object(Object(error).error ?? error);
  return STATUS_BY_KIND.find(([pattern]) => pattern.test(`${type} ${code}`))?.[1] ?? 500;
}

/** What the AI SDK reported, under one of our codes. It has no `cause`, which would carry the request along. */
export function modelFailure(reported: unknown, keys: string[]): TurnholdError {
  if (reported instanceof TurnholdError) return reported;
  const error: unknown = Object(reported).lastError ?? reported;
  const { name, message, error: inner, cause } = Object(error);
  const said = String(message ?? inner?.message ?? error);
  const because = cause && !said.includes(messageOf(cause)) ? `: ${messageOf(cause)}` : "";
  // This error quotes the header, and keeps `keysOf` from reading it.
  if (/invalid header (value|name)|to a ByteString/.test(said + because)) {
    const problem = "The API key, or another header, holds characters that none may have. Copy it again.";
    return new TurnholdError("credentials_missing", problem);
  }
  const detail = withoutKeys(said + because, keys);
  if (name === "AI_LoadAPIKeyError") return new TurnholdError("credentials_missing", detail);
  if (UNSENDABLE.test(name))
    return new TurnholdError("model_rejected", `The model's provider cannot send this request: ${detail}`);
  return modelError(statusOf(error, detail), detail);
}

/** Why a reply that the stream delivered cannot be used, if it cannot. */
export function unfinished(reason: string, raw: string | undefined): TurnholdError | undefined {
  if (reason === "length") {
    const remedy = "Ask for less, or raise modelSettings.maxOutputTokens.";
    return new TurnholdError("limit_reached", `The model's reply was cut off at its token limit. ${remedy}`);
  }
  if (reason === "content-filter")
    return new TurnholdError("model_rejected", `The provider's filter stopped the reply (${raw}). Reword the message.`);
  if (reason === "error")
    return new TurnholdError("model_unavailable", `The model failed in mid-reply (${raw}). Try the turn again.`);
  return reason === "other" && !raw ? modelError(undefined, "its reply broke off") : undefined;
}
