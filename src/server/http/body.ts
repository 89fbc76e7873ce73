import { isUtf8 } from "node:buffer";
import { Busboy } from "@fastify/busboy";
import { messageOf } from "../../core/errors.js";
import { excessIn } from "../../core/json-shape.js";
import { type Receiving, receiveBody } from "./receive.js";
import { HttpError, quoted } from "./responses.js";

export type FormField = [name: string, value: unknown];

const MAX_FIELDS = 256;

/** The platform's own form parsers drop a leading byte order mark, and replace what they cannot decode. */
function decodeText(bytes: Buffer, subject: string): string {
  if (!isUtf8(bytes)) throw new HttpError(400, `${subject} is not valid UTF-8.`);
  return bytes.toString();
}

const notPercentEncoded = (subject: string): HttpError =>
  new HttpError(400, `${subject} is not percent-encoded UTF-8. Write a % itself as %25.`);

export function decodePercent(text: string, subject: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw notPercentEncoded(subject);
  }
}

const tooManyFields = (): HttpError => new HttpError(400, `The request has more than ${MAX_FIELDS} fields.`);

const [PERCENT, PLUS, SPACE] = [0x25, 0x2b, 0x20];

const HEX_VALUES = Array.from({ length: 256 }, (_, byte) => Number.parseInt(String.fromCharCode(byte), 16));
const hexValue = (byte = 0): number => HEX_VALUES[byte] as number;

function upTo(mark: string, bytes: Buffer): Buffer {
  const at = bytes.indexOf(mark);
  return at === -1 ? bytes : bytes.subarray(0, at);
}

/** Decodes in place, as bytes: as text, a large field would be copied five times. */
function decodeField(bytes: Buffer, subject: string): string {
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    let byte = bytes[at] === PLUS ? SPACE : (bytes[at] as number);
    if (byte === PERCENT) byte = 16 * hexValue(bytes[++at]) + hexValue(bytes[++at]);
    if (Number.isNaN(byte)) throw notPercentEncoded(subject);
    bytes[length++] = byte;
  }
  if (!isUtf8(bytes.subarray(0, length))) throw notPercentEncoded(subject);
  return bytes.toString("utf8", 0, length);
}

/** It overwrites `bytes`. */
export function parseUrlEncoded(bytes: Buffer): FormField[] {
  const entries: FormField[] = [];
  for (let start = 0; start <= bytes.length; ) {
    if (entries.length === MAX_FIELDS) throw tooManyFields();
    const pair = upTo("&", bytes.subarray(start));
    const sent = upTo("=", pair);
    const name = decodeField(sent, `The field name ${quoted(sent.toString("utf8", 0, 400))}`);
    entries.push([name, decodeField(pair.subarray(sent.length + 1), `The field ${quoted(name)}`)]);
    start += pair.length + 1;
  }
  return entries;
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

async function parseMultipart(bytes: Buffer, contentType: string): Promise<FormField[]> {
  return (await splitMultipart(bytes, contentType)).map(({ name, filename, type, chunks }) => {
    const content = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
    // A file input with nothing chosen sends a part with no name and no bytes.
    const isUpload = filename !== undefined && (filename !== "" || content.length > 0);
    return [
      name,
      isUpload ? new File([content], filename, { type }) : decodeText(content, `The field ${quoted(name)}`),
    ];
  });
}

/** JSON from a client. `refusal` is given the rest of a sentence that begins with what was sent. */
export function parseJson(
  bytes: Buffer,
  decode: (bytes: Buffer) => string,
  refusal: (problem: string) => Error,
): unknown {
  const excess = excessIn(bytes);
  if (excess) throw refusal(excess);
  try {
    return JSON.parse(decode(bytes));
  } catch (error) {
    throw error instanceof HttpError ? error : refusal(`is not valid JSON (${messageOf(error)})`);
  }
}

function parseJsonBody(bytes: Buffer): Record<string, unknown> {
  const decode = (): string => decodeText(bytes, "The body").replace(/^\uFEFF/, "");
  const value = parseJson(bytes, decode, (problem) => new HttpError(400, `The body ${problem}.`));
  if (typeof value === "object" && !Array.isArray(value)) return { ...value };
  throw new HttpError(400, "The body must be a JSON object.");
}

/** As in AgentOS, an empty field counts as absent. A repeated one becomes an array. */
export function toFields(entries: FormField[]): Record<string, unknown> {
  const fields = new Map<string, unknown[]>();
  for (const [name, value] of entries) {
    if (value !== "" && value !== null) fields.set(name, [...(fields.get(name) ?? []), value]);
  }
  return Object.fromEntries([...fields].map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

export const FORM_TYPES = ["multipart/form-data", "application/x-www-form-urlencoded"] as const;

/** The fields of a JSON body or, where the route takes one, of a form. An empty body has none. */
export async function readFields(call: Receiving, maxBytes: number, form: boolean): Promise<Record<string, unknown>> {
  const { request } = call;
  const bytes = await receiveBody(call, maxBytes);
  if (bytes.length === 0) return {};
  const contentType = request.headers.get("content-type") ?? "";
  const type = contentType.split(";")[0]?.trim().toLowerCase();
  if (type === "application/json") {
    const entries = Object.entries(parseJsonBody(bytes));
    if (entries.length > MAX_FIELDS) throw tooManyFields();
    return form ? toFields(entries) : Object.fromEntries(entries.filter(([, value]) => value !== null));
  }
  if (form && type === FORM_TYPES[0]) return toFields(await parseMultipart(bytes, contentType));
  if (form && type === FORM_TYPES[1]) {
    // `curl -d` labels everything as a form.
    if (/^\s*\{\s*"/.test(bytes.toString("latin1", 0, 1024)))
      throw new HttpError(415, "The body is JSON. Send Content-Type: application/json.");
    return toFields(parseUrlEncoded(bytes));
  }
  const accepted = [...(form ? FORM_TYPES : []), "application/json"].join(" or ");
  throw new HttpError(415, `Content-Type is ${quoted(contentType)}. Send ${accepted}.`);
}
