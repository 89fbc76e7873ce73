import { type ErrorCode, TurnholdError } from "../../../src/client/index.js";

const TELL = "If it goes on, tell whoever runs this server.";
const UNAVAILABLE = `The server is not available right now. Try again in a moment. ${TELL}`;
const TOO_LARGE = "This is more than the server takes at once. Send less, or smaller files.";
const BUSY = "The server is busy. Wait a moment, and try again.";

/** Where the server's own words are for a programmer or an operator. */
const BY_CODE: Partial<Record<ErrorCode, string>> = {
  unauthenticated: "You are no longer signed in. Sign in again.",
  queue_full: "Too much is waiting already. Try again when some of it has finished.",
  server_busy: BUSY,
  closed: UNAVAILABLE,
  database_unavailable: UNAVAILABLE,
  schema_incompatible: UNAVAILABLE,
  internal_error: `Something went wrong on the server. Try again. ${TELL}`,
  persistence_failed: `The server could not save this. Try again. ${TELL}`,
  session_not_found: "This session is no longer there. It may have been deleted.",
  run_not_found: "This run is no longer there. Its session may have been deleted.",
  environment_not_found: "This environment is no longer there. It may have been dropped or rebuilt.",
  checkpoint_not_found: "The files of that turn are no longer kept. Choose a later one.",
  draft_not_found: "That turn's unfinished work is no longer there. It was used or discarded, or has expired.",
  service_not_found: "This service is no longer there. It was removed, or the session went back to before it.",
  service_unavailable: "The service is not answering. Its log may say why.",
  preview_not_found: "This preview has expired or was revoked. Reload it to get a new one.",
  terminal_not_found: "This terminal is no longer there. Its shell has ended, or its computer was replaced.",
  session_moved_on: "The session has moved on since that turn, so its work can only go on in a fork.",
  idempotency_conflict:
    "This was sent before in another form, and that one may have run. Check before you send it again.",
};

/** For a proxy's answers too, which have a status and no words of ours. */
const BY_STATUS: Record<number, string | undefined> = {
  401: BY_CODE.unauthenticated,
  403: "You do not have permission to do this. Ask whoever runs this server for access.",
  408: "The connection was too slow, and the server stopped waiting. Try again.",
  413: TOO_LARGE,
  429: "There have been too many requests. Wait a moment, and try again.",
  502: UNAVAILABLE,
  503: UNAVAILABLE,
  504: "The server took too long to answer. Try again.",
};

const BY_NAME: Record<string, string> = {
  NotReadableError: "The file could not be read. It may have been changed or moved, so choose it again.",
  NotFoundError: "The file is no longer where it was. Choose it again.",
  NotAllowedError: "The browser did not allow this. Check this site's permissions.",
  QuotaExceededError: "The browser has no room left for this site.",
  TimeoutError: "This took too long. Try again.",
};

/** What browsers say when a connection breaks in mid-answer, or a part of the console cannot be loaded. */
const NETWORK = /failed to fetch|network ?error|load failed|dynamically imported|module script failed/i;

const FIELDS: Record<string, string> = {
  session_name: "The name",
  factory_input: "The factory input",
  confirmation_note: "The note",
};

const sentence = (text: string): string =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");

/** One entry of a 422's list or of a factory's refusal, which reads "field: problem". */
function fieldProblem(entry: string): string {
  const [, path = "", problem] = /^([\w.-]+): (.*)$/s.exec(entry) ?? [];
  if (problem === undefined) return sentence(entry);
  const name = path.split(".").findLast((part) => !/^\d+$/.test(part)) ?? path;
  const [, typed] = /^factory_input\.(.+)/.exec(path) ?? [];
  const field = typed ? `“${typed}” in the factory input` : (FIELDS[name] ?? `The ${name.replaceAll("_", " ")}`);
  const [, most] = /^Too big: .*<=(\d+) characters/.exec(problem) ?? [];
  if (most) return `${field} is too long. It can have up to ${Number(most).toLocaleString("en")} characters.`;
  if (/^(Field required|Too small: .*>=1 )|received undefined$/.test(problem)) return `${field} is missing.`;
  const [, type] = /^Invalid input: expected (\w+), received/.exec(problem) ?? [];
  if (type) return `${field} must be ${/^[aeiou]/.test(type) ? "an" : "a"} ${type}.`;
  const [, options] = /^Invalid option: expected one of (.*)/.exec(problem) ?? [];
  if (options) return `${field} must be one of ${options.replaceAll("|", ", ")}.`;
  return sentence(/^(must|is|has|may) /.test(problem) ? `${field} ${problem}` : `${field} is not valid: ${problem}`);
}

function noAnswer(): string {
  return globalThis.navigator?.onLine !== false
    ? "The server did not answer. Check your connection, and try again."
    : "You are offline. Try again when you are back online.";
}

function refusal({ code, status, message }: TurnholdError): string {
  if (status === 422 || /^factory_input[.:]/.test(message)) return message.split("; ").map(fieldProblem).join(" ");
  const known = BY_CODE[code] ?? BY_STATUS[status ?? 0];
  if (known) return known;
  if (code !== "server_unreachable") return sentence(message);
  if (status === undefined) return noAnswer();
  return `Something between you and the server answered in its place (HTTP ${status}). Reload the page. ${TELL}`;
}

/** What went wrong and what to do about it, for someone who neither runs the server nor knows its API. */
export function explain(error: unknown): string {
  if (error instanceof TurnholdError) return refusal(error);
  if (!(error instanceof Error)) return String(error);
  return (
    BY_NAME[error.name] ?? (error instanceof TypeError && NETWORK.test(error.message) ? noAnswer() : error.message)
  );
}

/** Whether the server may have done what was asked, although no answer says so. */
export function mayHaveArrived(error: unknown): boolean {
  return (
    error instanceof TurnholdError &&
    (error.status === undefined ? error.code === "server_unreachable" : error.status >= 500)
  );
}
