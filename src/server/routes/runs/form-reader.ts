import { setImmediate } from "node:timers/promises";
import { Busboy, type BusboyInstance } from "@fastify/busboy";
import { messageOf } from "../../../core/errors.js";
import { HttpError } from "../../http/responses.js";

export interface FormPart {
  name: string;
  /** With its folders, if it was sent with any. */
  filename: string | undefined;
  content: AsyncIterable<Buffer>;
}

/** What the parser may be given before a part is read: a slice of many tiny parts takes many times its size. */
const SLICE_BYTES = 64 << 10;

/** Browsers, fetch and curl send a quote or a line break in a name so, and leave any other percent sign as it is. */
const unescaped = (name: string): string => name.replace(/%(22|0A|0D)/g, decodeURIComponent);

const malformed = (error: unknown): HttpError =>
  new HttpError(400, `The body is not valid multipart/form-data (${messageOf(error)}), so nothing was added.`);

/**
 * Reads a multipart form a part at a time, taking from the body only what is asked for. Piping would not do: the
 * parser holds back only within one large part, and would keep any number of small ones in memory.
 */
export class FormReader {
  readonly #body: AsyncIterator<Uint8Array>;
  readonly #parser: BusboyInstance;
  readonly #parts: FormPart[] = [];
  readonly #closed: Promise<void>;
  #unparsed: Uint8Array = new Uint8Array();
  #isClosed = false;
  #failure: HttpError | undefined;

  constructor(body: AsyncIterable<Uint8Array>, contentType: string) {
    this.#body = body[Symbol.asyncIterator]();
    try {
      // Every part is taken as a file, which is how to get its bytes undecoded.
      const headers = { "content-type": contentType };
      this.#parser = new Busboy({ headers, isPartAFile: () => true, preservePath: true });
    } catch (error) {
      throw malformed(error);
    }
    this.#closed = new Promise((resolve) => {
      const close = (error?: unknown): void => {
        if (error) this.#failure ??= malformed(error);
        this.#isClosed = true;
        resolve();
      };
      this.#parser.on("error", close).on("finish", close);
      this.#parser.on("file", (name: string | undefined, stream, filename: string | undefined) => {
        const pieces: (Buffer | null)[] = [];
        stream.on("data", (piece: Buffer) => pieces.push(piece));
        stream.on("end", () => pieces.push(null)).on("error", close);
        this.#parts.push({ name: name ?? "", filename: filename && unescaped(filename), content: this.#read(pieces) });
      });
    });
  }

  /** Undefined once the form has ended as it should. The part before must have been read. */
  async next(): Promise<FormPart | undefined> {
    while (this.#parts.length === 0 && !this.#isClosed) await this.#feed();
    if (this.#failure) throw this.#failure;
    return this.#parts.shift();
  }

  async *#read(pieces: (Buffer | null)[]): AsyncGenerator<Buffer> {
    for (let piece = pieces.shift(); piece !== null; piece = pieces.shift()) {
      if (piece) yield piece;
      else if (this.#isClosed) throw this.#failure ?? malformed("a part has no end");
      else await this.#feed();
    }
  }

  async #feed(): Promise<void> {
    if (this.#unparsed.length === 0) {
      const { done, value } = await this.#body.next();
      if (done) {
        this.#parser.end();
        return this.#closed;
      }
      this.#unparsed = value;
    }
    const slice = this.#unparsed.subarray(0, SLICE_BYTES);
    this.#unparsed = this.#unparsed.subarray(SLICE_BYTES);
    this.#parser.write(slice);
    // It tells of what it has found over the next ticks.
    await setImmediate();
  }
}
