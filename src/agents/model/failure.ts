import {
  contextFull,
  messageOf,
  modelError,
  replyCut,
  replyFailed,
  replyRefused,
  systemCodeOf,
  TurnholdError,
} from "../../core/errors.js";
import { type ModelFault, statusOfKind } from "../../core/model-fault.js";
import { withoutKeys } from "./redaction.js";

const WHEN_FULL = "Lower history.maxBytes or maxToolOutputBytes, or send a shorter message or smaller attachments.";

const PROVIDER_TOO_NEW =
  "The model is from a provider package for ai 7, and ai 6 is installed. Install ai@7, or the package's version for ai 6.";

/** The SDK's errors are told by name, since a provider package may bring its own copy of their classes. */
const UNSENDABLE = /^AI_(UnsupportedFunctionality|InvalidArgument|InvalidPrompt|NoSuchModel|LoadSetting)Error$/;

const BROKEN = /^(ECONNRESET|EPIPE|UND_ERR_(SOCKET|HEADERS_TIMEOUT|BODY_TIMEOUT))$/;

/** The API's type and code for the error: from an answer's body, or from an event of its stream. */
function kindOf(error: unknown): string {
  const body = Object(Object(error).data ?? error);
  const { type = "", code = "" } = Object(body.error ?? body.response?.error ?? body);
  return `${type} ${code}`;
}

function statusOf(error: unknown, detail: string): number | undefined {
  const { statusCode } = Object(error);
  // Gemini answers a wrong key with a 400.
  if (statusCode === 400 && /API key (not valid|expired)/.test(detail)) return 401;
  if (statusCode >= 400) return statusCode;
  // ai 6 passes on an error in mid-stream as the API wrote it, and ai 7 wraps it.
  if (error instanceof Error && error.name !== "AI_StreamProviderError") return undefined;
  return statusOfKind(kindOf(error));
}

/** What the AI SDK reported, under one of our codes. It has no `cause`, which would carry the request along. */
function modelFailure(reported: unknown, keys: string[]): TurnholdError {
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
  if (name === "AI_UnsupportedModelVersionError") return new TurnholdError("invalid_settings", PROVIDER_TOO_NEW);
  if (UNSENDABLE.test(name))
    return new TurnholdError("model_rejected", `The model's provider cannot send this request: ${detail}`);
  return modelError(statusOf(error, detail), detail, { kind: kindOf(error), whenFull: WHEN_FULL });
}

/** Whether a connection had been made when this error, or one of its causes, ended it. */
function brokeConnection(error: unknown, depth = 5): boolean {
  if (!error || depth === 0) return false;
  return BROKEN.test(systemCodeOf(error) ?? "") || brokeConnection(Object(error).cause, depth - 1);
}

/** The failure, with what decides whether and when to ask again. */
export function modelFault(reported: unknown, keys: string[], hasOutput: boolean): ModelFault {
  const error = modelFailure(reported, keys);
  const { statusCode: status, responseHeaders: headers } = Object(reported);
  const mayBeWrongAddress = error.code === "model_unreachable" && !hasOutput && !brokeConnection(reported);
  return { error, status, headers, mayBeWrongAddress };
}

/** Why a reply that the stream delivered cannot be used, if it cannot. */
export function unfinished(reason: string, raw: string | undefined): TurnholdError | undefined {
  if (raw === "model_context_window_exceeded") return contextFull(raw, WHEN_FULL);
  if (reason === "length") return replyCut("Ask for less, or raise modelSettings.maxOutputTokens.");
  if (reason === "content-filter") return replyRefused(raw ?? reason);
  if (reason === "error") return replyFailed(raw ?? reason);
  const brokeOff = reason === "interrupted" || (reason === "other" && !raw);
  return brokeOff ? modelError(undefined, "its reply broke off") : undefined;
}
