import { z } from "zod";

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

/** @internal Throws `excess()` rather than yield more than `maxBytes`. */
export async function* bytesOf(
  content: Content,
  maxBytes: number,
  excess: () => Error,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const whole = typeof content === "string" || content instanceof Uint8Array;
  let size = 0;
  for await (const piece of whole ? [content] : content instanceof Blob ? content.stream() : content) {
    signal?.throwIfAborted();
    const bytes: Uint8Array = typeof piece === "string" ? Buffer.from(piece) : piece;
    size += bytes.length;
    if (size > maxBytes) throw excess();
    yield bytes;
  }
}
