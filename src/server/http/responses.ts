import { type ErrorCode, TurnholdError } from "../../core/errors.js";
import type { WireError } from "../../wire/fields.js";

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
  draft_not_found: 404,
  service_not_found: 404,
  preview_not_found: 404,
  terminal_not_found: 404,
  service_unavailable: 502,
  environment_not_found: 404,
  session_not_found: 404,
  run_not_found: 404,
  idempotency_conflict: 409,
  component_conflict: 409,
  session_exists: 409,
  session_moved_on: 409,
  run_busy: 409,
  limit_reached: 409,
  merge_conflict: 409,
  push_rejected: 409,
  checkpoint_too_large: 413,
  queue_full: 429,
  server_busy: 429,
  replica_unreachable: 502,
  source_unavailable: 424,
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

/** The same, and `onError` hears of an error that no route has chosen as its answer. */
export function toReportedError(error: unknown, onError: (error: unknown) => void): HttpError {
  const answer = toHttpError(error);
  if (answer.status === 500 && answer !== error) onError(error);
  return answer;
}

/** For a field that its schema cannot require, since only some requests need it. */
export function missingInQuery(name: string): HttpError {
  const detail = [{ type: "missing", loc: ["query", name], msg: "Field required" }];
  return new HttpError(422, { detail, error_type: "invalid_request" });
}

/** The most that is handed to a connection at once. A smaller answer is not counted against any budget. */
export const PIECE_BYTES = 64 << 10;

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

/** Takes a piece only when the client is ready for it. */
export const inPieces = (bytes: Uint8Array): ReadableStream<Uint8Array> => ReadableStream.from(piecesOf(bytes));

const JSON_TYPE = { "content-type": "application/json" };

/** An answer that lies whole in memory, and is not made as it is read. */
export class WholeResponse extends Response {
  readonly size: number;

  constructor(bytes: Uint8Array, status: number, headers: Record<string, string>) {
    const body = bytes.length > PIECE_BYTES ? inPieces(bytes) : bytes;
    super(body, { status, headers: { "content-length": String(bytes.length), ...headers } });
    this.size = bytes.length;
  }
}

export function json(body: unknown, status = 200, headers: Record<string, string> = {}): Response {
  return new WholeResponse(Buffer.from(JSON.stringify(body)), status, { ...JSON_TYPE, ...headers });
}

/** What a streamed answer needs of its request. */
export interface Answering {
  request: Request;
  /** Hears of a failure after the status has gone. */
  onError(error: unknown): void;
}

/** A body of these bytes. The first are read before the status is chosen, so that most failures get their own. */
export async function streamedBody(
  { request, onError }: Answering,
  source: AsyncIterable<Uint8Array>,
  alreadyRead?: IteratorResult<Uint8Array>,
): Promise<ReadableStream<Uint8Array> | null> {
  const pieces = source[Symbol.asyncIterator]();
  let first: IteratorResult<Uint8Array> | undefined = alreadyRead ?? (await pieces.next());
  const all: AsyncIterator<Uint8Array> = {
    async next() {
      const next = first;
      first = undefined;
      try {
        return next ?? (await pieces.next());
      } catch (error) {
        if (!request.signal.aborted) onError(error);
        throw error;
      }
    },
    return: async () => (await pieces.return?.()) ?? { done: true, value: undefined },
  };
  const body = ReadableStream.from({ [Symbol.asyncIterator]: () => all });
  if (request.method !== "HEAD") return body;
  await body.cancel();
  return null;
}

export const noContent = (): Response => new Response(null, { status: 204 });

/** Text from a request, made fit for a message. */
export const quoted = (text: string): string => JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text);
