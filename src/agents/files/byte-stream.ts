import { TurnholdError } from "../../core/errors.js";

const MAX_WHOLE_BYTES = 256 << 20;

/**
 * Bytes that are read only as they are asked for. Errors are thrown then too.
 *
 * @example
 * const text = await session.read("notes.md").text();
 * await pipeline(session.archive(), createWriteStream("workspace.tar.gz"));
 */
export class ByteStream implements AsyncIterable<Uint8Array> {
  readonly #open: () => Promise<AsyncIterable<Uint8Array>>;

  /** @internal */
  constructor(open: () => Promise<AsyncIterable<Uint8Array>>) {
    this.#open = open;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array> {
    yield* await this.#open();
  }

  /** All of it, up to 256 MiB. */
  async bytes(): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    let size = 0;
    for await (const piece of this) {
      size += piece.length;
      if (size > MAX_WHOLE_BYTES) {
        throw new TurnholdError(
          "invalid_request",
          "That is over 256 MiB. Read it with for await, or pipe it to a file.",
        );
      }
      pieces.push(piece);
    }
    return Buffer.concat(pieces);
  }

  /** As UTF-8. Give `git apply` the bytes instead: a patch has each file in its own encoding. */
  async text(): Promise<string> {
    return (await this.bytes()).toString();
  }
}
