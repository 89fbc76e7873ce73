import { z } from "zod";
import type { OpenFile } from "../../../agents/files/file-view.js";
import { SNIFF_BYTES, sniffMediaType } from "../../../core/media-type.js";
import { gather } from "../../../workspace/browse/snapshot.js";
import { type Answering, HttpError, streamedBody } from "../../http/responses.js";
import type { ResponseSpec } from "../../http/route.js";

const OPAQUE = "application/octet-stream";

export const bytesAnswer = (description: string, ...types: string[]): ResponseSpec => ({
  description,
  content: Object.fromEntries(types.map((type) => [type, z.string().meta({ format: "binary" })])),
});

export const FILE_ANSWERS = {
  200: bytesAnswer("The file. A PNG, JPEG, GIF or WEBP is inline, and any other an attachment", OPAQUE, "image/*"),
  206: bytesAnswer("The range that was asked for", OPAQUE, "image/*"),
};

export const RANGE_ERROR = { 416: "The range begins after the end of the file" };

function disposition(kind: "inline" | "attachment", name: string): string {
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return `${kind}; filename="${name.replace(/[^\w. -]/g, "_")}"; filename*=UTF-8''${encoded}`;
}

/** What an agent wrote is never a page: it is not of a type that runs, and it would have no origin if it did. */
export async function byteResponse(
  call: Answering,
  source: AsyncIterable<Uint8Array>,
  file: { name: string; type: string; status?: number; headers?: Record<string, string> },
): Promise<Response> {
  const headers = {
    "content-type": file.type,
    "content-disposition": disposition(file.type.startsWith("image/") ? "inline" : "attachment", file.name),
    "content-security-policy": "sandbox; default-src 'none'",
    ...file.headers,
  };
  return new Response(await streamedBody(call, source), { status: file.status, headers });
}

/** Undefined for a header that is absent, malformed or has several ranges, all of which get the whole file. */
function rangeOf(header: string | undefined, size: number): { offset: number; length: number } | undefined {
  const [, from, to] = /^bytes=(\d{0,16})-(\d{0,16})$/.exec(header ?? "") ?? [];
  if ((!from && !to) || (from && to && Number(to) < Number(from))) return undefined;
  const offset = from ? Number(from) : Math.max(0, size - Number(to));
  const end = from && to ? Math.min(size, Number(to) + 1) : size;
  if (offset < end) return { offset, length: end - offset };
  throw new HttpError(416, `The file has ${size} bytes. Ask for a range within it.`, {
    "content-range": `bytes */${size}`,
  });
}

export async function fileResponse(
  call: Answering,
  file: OpenFile,
  rangeHeader: string | undefined,
): Promise<Response> {
  const { path, sizeBytes, version } = file.info;
  const etag = `"${version}"`;
  // A download that is resumed after another commit must not be joined from two versions.
  const range = (call.request.headers.get("if-range") ?? etag) === etag ? rangeOf(rangeHeader, sizeBytes) : undefined;
  const sniffed = sniffMediaType(await gather(file.read({ length: SNIFF_BYTES })));
  return byteResponse(call, file.read(range), {
    name: path.slice(path.lastIndexOf("/") + 1),
    type: sniffed?.startsWith("image/") ? sniffed : OPAQUE,
    status: range ? 206 : 200,
    headers: {
      etag,
      "accept-ranges": "bytes",
      "content-length": String(range?.length ?? sizeBytes),
      ...(range && { "content-range": `bytes ${range.offset}-${range.offset + range.length - 1}/${sizeBytes}` }),
    },
  });
}
