import type { IncomingMessage } from "node:http";
import { finished, PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";

export interface RequestBody {
  bytes: AsyncIterable<Buffer>;
  length: number | undefined;
  isZipped: boolean;
}

/** Through a stream of its own, so that the request can still be drained and answered when this is given up. */
export function bodyOf(request: IncomingMessage): RequestBody {
  const { "content-length": length, "content-encoding": encoding = "" } = request.headers;
  const bytes = request.pipe(new PassThrough().on("error", () => {}));
  finished(request, (error) => error && bytes.destroy(error));
  return { bytes, length: length ? Number(length) : undefined, isZipped: /^(x-)?gzip$/i.test(encoding) };
}

export function contentOf({ bytes, isZipped }: RequestBody): AsyncIterable<Buffer> {
  if (!isZipped) return bytes;
  const content = createGunzip();
  // Its reader gets the error.
  pipeline(bytes, content).catch(() => {});
  return content;
}
