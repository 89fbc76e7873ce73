import { Readable } from "node:stream";
import { z } from "zod";
import { abortable } from "../../core/abort.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";

/** A file's content. A string is the text itself, never a path or a URL. */
export type Content = Uint8Array | string | Blob | AsyncIterable<Uint8Array>;

/** @internal */
export const contentSchema = z.custom<Content>(
  (value) =>
    typeof value === "string" ||
    value instanceof Uint8Array ||
    value instanceof Blob ||
    Symbol.asyncIterator in Object(value),
  "must be bytes, text, a Blob or a stream",
);

/** @internal A stream that fails before it is read, as one of a missing file does, would end the process. Reading it throws. */
export function holdErrors(files: unknown): void {
  for (const file of Array.isArray(files) ? files : []) {
    const { content } = Object(file);
    if (content instanceof Readable) content.on("error", () => {});
  }
}

function unreadable(problem: string, cause?: unknown): TurnholdError {
  const remedy = "Check that the file exists, may be read and is not being written.";
  return new TurnholdError("invalid_request", `A file could not be read (${problem}). ${remedy}`, { cause });
}

async function* piecesOf(content: Content): AsyncGenerator<unknown> {
  try {
    if (typeof content === "string" || content instanceof Uint8Array) yield content;
    else yield* content instanceof Blob ? content.stream() : content;
  } catch (error) {
    // A file's Blob fails so once the file has changed. Left as it is, that would pass for a cancel.
    const isFileError =
      error instanceof DOMException ? error.name === "NotReadableError" : /^E[A-Z]+$/.test(systemCodeOf(error) ?? "");
    throw isFileError ? unreadable(messageOf(error), error) : error;
  }
}

/** @internal Throws `excess()` rather than yield more than `maxBytes`. */
export async function* bytesOf(
  content: Content,
  maxBytes: number,
  excess: () => Error,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const pieces = piecesOf(content);
  try {
    for (let size = 0; ; ) {
      const { done, value } = await (signal ? abortable(pieces.next(), signal) : pieces.next());
      if (done) return;
      const bytes = typeof value === "string" ? Buffer.from(value) : value;
      if (!(bytes instanceof Uint8Array))
        throw new TurnholdError("invalid_request", "A file's stream gave something other than bytes or text.");
      size += bytes.length;
      if (size > maxBytes) throw excess();
      yield bytes;
    }
  } finally {
    // Not awaited: a stream that has stalled would hold up the abort.
    pieces.return(undefined).catch(() => {});
  }
}
