import { Busboy } from "@fastify/busboy";
import { messageOf } from "../../protocol/errors.js";
import { excessIn } from "../../protocol/json-shape.js";
import { HttpError, quoted } from "./responses.js";

export type Entry = [name: string, value: unknown];

const MAX_FIELDS = 256;
// The platform's own form parsers drop a leading byte order mark, and replace what they cannot decode.
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

function decodeText(bytes: Uint8Array, subject: string): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new HttpError(400, `${subject} is not valid UTF-8.`);
  }
}

export function decodePercent(text: string, subject: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new HttpError(400, `${subject} is not percent-encoded UTF-8. Write a % itself as %25.`);
  }
}

const tooManyFields = (): HttpError => new HttpError(400, `The request has more than ${MAX_FIELDS} fields.`);

export function parseUrlEncoded(text: string): Entry[] {
  const pairs = text.split("&", MAX_FIELDS + 1);
  if (pairs.length > MAX_FIELDS) throw tooManyFields();
  return pairs.map((pair) => {
    const spaced = pair.replaceAll("+", " ");
    const cut = spaced.includes("=") ? spaced.indexOf("=") : spaced.length;
    const name = decodePercent(spaced.slice(0, cut), `The field name ${quoted(spaced.slice(0, cut))}`);
    return [name, decodePercent(spaced.slice(cut + 1), `The field ${quoted(name)}`)];
  });
}

interface Part {
  name: string;
  filename: string | undefined;
  type: string;
  chunks: Buffer[];
}

function splitMultipart(bytes: Buffer, contentType: string): Promise<Part[]> {
  return new Promise<Part[]>((resolve, reject) => {
    const parts: Part[] = [];
    // Every part is taken as a file, which is how to get its bytes undecoded.
    new Busboy({ headers: { "content-type": contentType }, isPartAFile: () => true, limits: { parts: MAX_FIELDS } })
      .on("file", (name: string | undefined, stream, filename: string | undefined, _encoding, type) => {
        const chunks: Buffer[] = [];
        parts.push({ name: name ?? "", filename, type, chunks });
        stream.on("data", (chunk: Buffer) => chunks.push(chunk)).on("error", reject);
      })
      .on("partsLimit", () => reject(tooManyFields()))
      .on("error", reject)
      .on("finish", () => resolve(parts))
      .end(bytes);
  }).catch((error: unknown) => {
    if (error instanceof HttpError) throw error;
    throw new HttpError(400, `The body is not valid multipart/form-data (${messageOf(error)}).`);
  });
}

async function parseMultipart(bytes: Buffer, contentType: string): Promise<Entry[]> {
  return (await splitMultipart(bytes, contentType)).map(({ name, filename, type, chunks }) => {
    const content = Buffer.concat(chunks);
    // A file input with nothing chosen sends a part with no name and no bytes.
    const isUpload = filename !== undefined && (filename !== "" || content.length > 0);
    return [
      name,
      isUpload ? new File([content], filename, { type }) : decodeText(content, `The field ${quoted(name)}`),
    ];
  });
}

function parseJson(bytes: Buffer): Record<string, unknown> {
  const excess = excessIn(bytes);
  if (excess) throw new HttpError(400, `The body ${excess}.`);
  const text = decodeText(bytes, "The body").replace(/^\uFEFF/, "");
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new HttpError(400, `The body is not valid JSON (${messageOf(error)}).`);
  }
  if (typeof value === "object" && !Array.isArray(value)) return { ...value };
  throw new HttpError(400, "The body must be a JSON object.");
}

/** As in AgentOS, an empty field counts as absent. A repeated one becomes an array. */
export function toFields(entries: Entry[]): Record<string, unknown> {
  const fields = new Map<string, unknown[]>();
  for (const [name, value] of entries) {
    if (value !== "" && value !== null) fields.set(name, [...(fields.get(name) ?? []), value]);
  }
  return Object.fromEntries([...fields].map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

const tooLarge = (maxBytes: number): HttpError =>
  new HttpError(413, `The body is larger than ${maxBytes} bytes. Send less, or raise maxBodyBytes.`);

export function refuseDeclaredExcess(request: Request, maxBytes: number): void {
  if (Number(request.headers.get("content-length")) > maxBytes) throw tooLarge(maxBytes);
}

async function readBytes(request: Request, maxBytes: number): Promise<Buffer> {
  // Left open on a refusal: cancelling it would close the socket before the answer is sent.
  const body = request.body?.values({ preventCancel: true }) ?? [];
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of body) {
      size += chunk.length;
      if (size > maxBytes) break;
      chunks.push(chunk);
    }
  } catch {
    throw new HttpError(400, "The body ended early. Send the request again.");
  }
  if (size > maxBytes) throw tooLarge(maxBytes);
  return Buffer.concat(chunks);
}

export const FORM_TYPES = ["multipart/form-data", "application/x-www-form-urlencoded"] as const;

/** The fields of a JSON body or, where the route takes one, of a form. An empty body has none. */
export async function readFields(request: Request, maxBytes: number, form: boolean): Promise<Record<string, unknown>> {
  const bytes = await readBytes(request, maxBytes);
  if (bytes.length === 0) return {};
  const contentType = request.headers.get("content-type") ?? "";
  const type = contentType.split(";")[0]?.trim().toLowerCase();
  if (type === "application/json") {
    const entries = Object.entries(parseJson(bytes));
    if (entries.length > MAX_FIELDS) throw tooManyFields();
    return form ? toFields(entries) : Object.fromEntries(entries.filter(([, value]) => value !== null));
  }
  if (form && type === FORM_TYPES[0]) return toFields(await parseMultipart(bytes, contentType));
  if (form && type === FORM_TYPES[1]) {
    const text = decodeText(bytes, "The body");
    // `curl -d` labels everything as a form.
    if (/^\s*\{\s*"/.test(text)) throw new HttpError(415, "The body is JSON. Send Content-Type: application/json.");
    return toFields(parseUrlEncoded(text));
  }
  const accepted = [...(form ? FORM_TYPES : []), "application/json"].join(" or ");
  throw new HttpError(415, `Content-Type is ${quoted(contentType)}. Send ${accepted}.`);
}
