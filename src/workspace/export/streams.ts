import { pipeline, type Transform } from "node:stream";

const PIECE_BYTES = 64 << 10;

/** Joins small pieces, since each costs its consumer a write. Text is taken as bytes, one character each. */
export async function* coalesced(pieces: AsyncIterable<Uint8Array | string>): AsyncGenerator<Buffer> {
  let held: Uint8Array[] = [];
  let size = 0;
  for await (const piece of pieces) {
    held.push(typeof piece === "string" ? Buffer.from(piece, "latin1") : piece);
    size += piece.length;
    if (size < PIECE_BYTES) continue;
    yield Buffer.concat(held);
    held = [];
    size = 0;
  }
  if (size > 0) yield Buffer.concat(held);
}

/** The source's error is thrown to the consumer, and a consumer that leaves ends the source. */
export function through(source: AsyncIterable<Buffer> | Iterable<Buffer>, transform: Transform): AsyncIterable<Buffer> {
  return pipeline(source, transform, () => {});
}
