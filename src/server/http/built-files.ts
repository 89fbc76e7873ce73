import { readFile } from "node:fs/promises";
import { extname, join } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import mime from "mime";
import { systemCodeOf } from "../../core/errors.js";
import { packageDir } from "../../core/folders.js";
import { inPieces } from "./responses.js";

export const FILE_TYPES = ["text/javascript", "text/css", "image/svg+xml"];

export async function readBuilt(...path: string[]): Promise<Buffer | undefined> {
  try {
    return await readFile(join(packageDir(), "dist", ...path));
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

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

/** The scripts, styles and icons in a folder of dist/. Their URLs must change with their content. */
export class BuiltFiles {
  readonly #folder: string;
  readonly #files = new Map<string, Promise<SharedFile | undefined>>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  async find(name: string): Promise<SharedFile | undefined> {
    const type = mime.getType(extname(name)) ?? "";
    if (!FILE_TYPES.includes(type) || !/^[\w-][\w.-]{0,100}$/.test(name)) return undefined;
    const headers = {
      "content-type": `${type}; charset=utf-8`,
      "cache-control": "private, max-age=31536000, immutable",
    };
    const reading =
      this.#files.get(name) ?? readBuilt(this.#folder, name).then((bytes) => bytes && new SharedFile(bytes, headers));
    this.#files.set(name, reading);
    const forget = (): boolean => this.#files.delete(name);
    reading.then((file) => file || forget(), forget);
    return reading;
  }
}
