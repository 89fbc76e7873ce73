/** The latest output of a terminal, by its offset in all that the terminal has written. */
export class Scrollback {
  /** The offset of the next byte. */
  end = 0;
  readonly #ring: Buffer;

  constructor(bytes: number) {
    this.#ring = Buffer.alloc(bytes);
  }

  /** The offset of the oldest byte that is held. */
  get start(): number {
    return Math.max(0, this.end - this.#ring.length);
  }

  append(bytes: Buffer): void {
    for (let at = 0; at < bytes.length; ) at += bytes.copy(this.#ring, (this.end + at) % this.#ring.length, at);
    this.end += bytes.length;
  }

  /** A copy. Both offsets must lie from `start` to `end`. */
  read(from: number, to: number): Buffer {
    const bytes = Buffer.allocUnsafe(to - from);
    for (let at = 0; at < bytes.length; ) at += this.#ring.copy(bytes, at, (from + at) % this.#ring.length);
    return bytes;
  }
}

/** Requests for the device's attributes, status, version, modes, settings and colours. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are escape sequences
const QUERIES = /\x1b(\[([>=]?0?c|\??[56]n|>0?q|\??\d+\$p|\?u)|\][\d;]+\?(\x07|\x1b\\)|P[$+]q[ -~]*\x1b\\)/g;

/** A terminal would answer an old query again, and the shell would take that as typing. NULs keep the offsets. */
export function withoutQueries(output: Buffer): Buffer {
  const text = output.toString("latin1").replace(QUERIES, (query) => "\0".repeat(query.length));
  return Buffer.from(text, "latin1");
}
