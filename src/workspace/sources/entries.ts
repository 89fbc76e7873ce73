import type { Limits } from "../../checkpoint/format/object.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { fromLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";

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

/** Throws unless it has just the size that was announced, as for a file that is being written. */
export async function* contentOf(entry: UnpackEntry): AsyncGenerator<Uint8Array> {
  const size = entry.type === "file" ? entry.size : 0;
  let sent = 0;
  for await (const chunk of entry.content ?? []) {
    sent += chunk.length;
    if (sent > size) break;
    yield chunk;
  }
  if (sent !== size)
    throw sourceUnavailable(
      fromLatin1(entry.path),
      `it does not have the ${size} bytes that it should`,
      "Send it again.",
    );
}

/** The body of the guest's `unpack`. It stops at the limits, which a small archive could pass many times over. */
export async function* encodeEntries(
  entries: Iterable<UnpackEntry> | AsyncIterable<UnpackEntry>,
  { maxBytes, maxEntries }: Limits,
): AsyncGenerator<Uint8Array | string> {
  let [count, bytes] = [0, 0];
  for await (const entry of entries) {
    const { content: _content, ...header } = entry;
    const size = header.type === "file" ? header.size : 0;
    bytes += size;
    if (++count > maxEntries) throw tooLarge("The number of files", `maxEntries is ${maxEntries}`);
    if (bytes > maxBytes) throw tooLarge("The size of the files", `maxBytes is ${maxBytes}`);
    yield `${JSON.stringify(header)}\n`;
    yield* contentOf(entry);
  }
}
