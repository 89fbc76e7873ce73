import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { inPieces } from "./responses.js";

/** Bytes that anyone may ask for. All answers are read from one copy, which is compressed once. */
export class SharedFile {
  readonly #bytes: Buffer;
  readonly #headers: Record<string, string>;
  #zipped: Promise<Buffer> | undefined;

  constructor(bytes: Buffer, headers: Record<string, string>) {
    this.#bytes = bytes;
    this.#headers = headers;
  }

  async answer(request: Request): Promise<Response> {
    const takesGzip = /\bgzip\b(?!;\s*q=0(\.0*)?(,|$))/.test(request.headers.get("accept-encoding") ?? "");
    if (takesGzip) this.#zipped ??= promisify(gzip)(this.#bytes);
    const bytes = (takesGzip && (await this.#zipped)) || this.#bytes;
    const encoding = takesGzip ? { "content-encoding": "gzip" } : undefined;
    return new Response(inPieces(bytes), {
      headers: { ...this.#headers, ...encoding, "content-length": String(bytes.length) },
    });
  }
}
