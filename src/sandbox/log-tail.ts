const KEPT_BYTES = 4096;

/** The end of what a program wrote to stderr, in bounded memory however much that was. */
export class LogTail {
  #bytes: Buffer = Buffer.alloc(0);

  readonly add = (bytes: Buffer): void => {
    this.#bytes = Buffer.concat([this.#bytes, bytes.subarray(-KEPT_BYTES)]).subarray(-KEPT_BYTES);
  };

  /** Without control characters: a guest's words end up on terminals. */
  toString(): string {
    return this.#bytes
      .toString()
      .replace(/[^\P{Cc}\n\t]/gu, "")
      .trim();
  }
}
