import { ByteStream } from "./byte-stream.js";
import type { FileInfo, OpenFile } from "./file-view.js";
import type { ByteRange } from "./options.js";

/**
 * A file's bytes, and its facts from the same checkpoint.
 *
 * @example
 * const file = session.read("notes.md");
 * const [text, { version }] = [await file.text(), await file.stat()];
 * await session.upload([{ path: "notes.md", content: `${text}One more line\n`, ifVersion: version }]);
 */
export class FileStream extends ByteStream {
  readonly #open: () => Promise<OpenRange>;

  /** @internal */
  constructor(open: () => Promise<OpenRange>) {
    let opened: Promise<OpenRange> | undefined;
    const openOnce = (): Promise<OpenRange> => {
      opened ??= open().catch((error: unknown) => {
        opened = undefined;
        throw error;
      });
      return opened;
    };
    super(() => openOnce().then(({ file, range }) => file.read(range)));
    this.#open = openOnce;
  }

  /** Its `version` is that of these bytes, whatever has been committed since. */
  async stat(): Promise<FileInfo> {
    return (await this.#open()).file.info;
  }
}

/** @internal */
interface OpenRange {
  file: OpenFile;
  range: ByteRange;
}
