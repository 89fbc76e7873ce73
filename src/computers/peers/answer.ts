import type { Duplex } from "node:stream";
import { firstLine } from "../../core/first-line.js";
import { ANSWER, type AttachHere, MAX_LINE_BYTES } from "./call.js";

/** Closes `other` after `stream`, but first lets it send what `stream` had delivered whole. */
function closeAfter(stream: Duplex, other: Duplex, errorOf: () => Error | null): void {
  const close = (): void => {
    if (stream.errored || !stream.readableEnded || other.writableFinished) other.destroy(errorOf() ?? undefined);
    else other.once("finish", () => other.destroy()).resume();
  };
  if (stream.closed) close();
  else stream.once("close", close);
}

/** The owner's side of one forwarded call. Never rejects: the asker is told instead. */
export async function answer(channel: Duplex, attachHere: AttachHere): Promise<void> {
  const left = new AbortController();
  const leave = (): void => left.abort();
  channel.once("close", leave);
  try {
    const line = await firstLine(channel, MAX_LINE_BYTES);
    if (line === undefined) return void channel.destroy();
    // Only a process that can read the database gets this far.
    const stream = await attachHere(JSON.parse(line), left.signal);
    channel.off("close", leave);
    if (!stream) return void channel.end(`${ANSWER.noComputer}\n`);
    // The asker gets it, when the stream closes.
    stream.on("error", () => {});
    channel.write(`${ANSWER.attached}\n`);
    // Not `pipeline`, which takes a stream that closes after its last byte for a broken one, and drops what is unsent.
    stream.pipe(channel).pipe(stream);
    closeAfter(stream, channel, () => stream.errored);
    closeAfter(channel, stream, () => null);
  } catch (error) {
    channel.destroy(error instanceof Error ? error : new Error(String(error)));
  }
}
