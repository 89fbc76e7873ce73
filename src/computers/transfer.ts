import type { Release } from "../core/byte-budget.js";
import type { Attempt } from "../queue/attempt.js";

/** Files on their way into or out of a computer. Large transfers take turns, since each holds a few packs. */

export const SMALL_TRANSFER_BYTES = 1 << 20;
/** A pack that fills, one that is written, and the driver's copies of that. */
export const TRANSFER_BYTES = 40 << 20;

/** Gives `use` the stream, which waits for its turn once it proves large. The turn lasts until `use` has ended. */
export async function transfer<Piece extends { length: number }, Result>(
  attempt: Attempt,
  stream: AsyncIterable<Piece>,
  use: (stream: AsyncIterable<Piece>) => Promise<Result>,
  signal = attempt.signal,
): Promise<Result> {
  const ended = new AbortController();
  let turn: Promise<Release> | undefined;
  async function* paced(): AsyncGenerator<Piece> {
    let size = 0;
    for await (const piece of stream) {
      size += piece.length;
      if (size > SMALL_TRANSFER_BYTES) {
        turn ??= attempt.memory.holdForTransfer(TRANSFER_BYTES, AbortSignal.any([signal, ended.signal]));
        await turn;
      }
      yield piece;
    }
  }
  try {
    return await use(paced());
  } finally {
    ended.abort(null);
    turn?.then((release) => release()).catch(() => {});
  }
}
