import type { Limits } from "../../protocol/checkpoint/object.js";
import { type Entry, fromLatin1 } from "../../protocol/entries.js";
import { messageOf, TurnholdError } from "../../protocol/errors.js";

export function sourceUnavailable(subject: string, error: unknown, remedy: string): TurnholdError {
  if (error instanceof TurnholdError) return error;
  const message = `${subject} could not be read (${messageOf(error)}). ${remedy}`;
  return new TurnholdError("source_unavailable", message, { cause: error });
}

export function tooLarge(what: string, limit: string): TurnholdError {
  return new TurnholdError(
    "checkpoint_too_large",
    `${what} is more than a workspace holds (checkpoints.${limit}). Send less, or raise that.`,
  );
}

/** The body of the guest's `unpack`. It stops at the limits, which a small archive could pass many times over. */
export async function* encodeEntries(
  entries: Iterable<Entry> | AsyncIterable<Entry>,
  { maxBytes, maxEntries }: Limits,
): AsyncGenerator<Uint8Array | string> {
  let [count, bytes] = [0, 0];
  for await (const { content = [], ...header } of entries) {
    const size = header.type === "file" ? header.size : 0;
    bytes += size;
    if (++count > maxEntries) throw tooLarge("The number of files", `maxEntries is ${maxEntries}`);
    if (bytes > maxBytes) throw tooLarge("The size of the files", `maxBytes is ${maxBytes}`);
    yield `${JSON.stringify(header)}\n`;
    let sent = 0;
    for await (const chunk of content) {
      sent += chunk.length;
      if (sent > size) break;
      yield chunk;
    }
    if (sent !== size) {
      throw sourceUnavailable(
        fromLatin1(header.path),
        `it does not have the ${size} bytes that it should`,
        "Send it again.",
      );
    }
  }
}
