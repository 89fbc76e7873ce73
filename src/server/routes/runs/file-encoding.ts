import { isUtf8 } from "node:buffer";
import { sniffMediaType } from "../../../core/media-type.js";

/**
 * agno's Python client sends a file in one field, and does not say how: a `str` as it is, whatever its type, and `bytes`
 * in base64, unless they are UTF-8 and the type is text/*. Some text, such as "test", is valid base64 too.
 * Other programs send text for text/* and base64 for all else, and the content alone must not overrule them.
 */

interface SentFile {
  content: string;
  size?: number | null | undefined;
  name?: string | undefined;
  mediaType?: string | undefined;
}

type Encoding = "text" | "base64";

const TEXT_TYPE = /\b(json|xml|yaml|javascript|python|rfc822)\b/i;
const TEXT_NAME = /\.(txt|md|csv|tsv|log|jsonl?|xml|ya?ml|toml|html?|css|[jt]sx?|py|sh|sql)$/i;

/** From this length on, a run of mixed letters and digits is not something that a person wrote. */
const LONG = 24;

/** `content` on one line, if an encoder could have written it: wrapped or not, padded or not, and in either alphabet. */
function asBase64(content: string): string | undefined {
  if (/[^\w+/=\r\n-]/.test(content)) return undefined;
  const line = content.replace(/[\r\n]/g, "");
  const end = line.includes("=") ? line.indexOf("=") : line.length;
  // An encoder leaves the unused bits of the last character at zero.
  const isWhole = /^(|.[AQgw]|..[AEIMQUYcgkosw048])$/.test(line.slice(end - (end % 4), end));
  return isWhole && !/[^=]/.test(line.slice(end)) ? line : undefined;
}

const hasSignature = (bytes: Buffer): boolean =>
  sniffMediaType(bytes) !== undefined || bytes.toString("latin1", 0, 4) === "PK\x03\x04";

const isControl = (byte: number): boolean => byte < 9 || (byte > 13 && byte < 32 && byte !== 27) || byte === 127;

/** Words, a number, a digest or a UUID. */
const isWordlike = (line: string): boolean => !/[+/=]|[A-Z](?![a-z]{2})/.test(line);

/** Its lines are shorter than encoders make them. */
const isList = (content: string): boolean => /^.{1,59}[\r\n]+./.test(content);

const isMostlyAscii = (bytes: Buffer): boolean => bytes.filter((byte) => byte > 127).length <= bytes.length / 4;

/** Whether this is what the Python client makes of a text/* file in another encoding, such as Latin-1 or UTF-16. */
function mayBeEncodedText(line: string, bytes: Buffer): boolean {
  if (line.length % 4 !== 0 || isWordlike(line) || isUtf8(bytes)) return false;
  if (/^(fffe|feff)/.test(bytes.toString("hex", 0, 2))) return true;
  return !bytes.some(isControl) && (line.endsWith("=") || line.length >= LONG || isMostlyAscii(bytes));
}

/** How a file's content is written. Undefined if either reading is plausible, since a guess could corrupt the file. */
export function encodingOf({ content, size, name = "", mediaType = "" }: SentFile): Encoding | undefined {
  if (size === Buffer.byteLength(content)) return "text";
  const isText = /^text\//i.test(mediaType);
  const line = asBase64(content);
  if (line === undefined) {
    const isDamaged =
      /^data:[^,]{0,255};base64,/.test(content) || hasSignature(Buffer.from(content.slice(0, 24), "base64"));
    return isDamaged && !isText ? undefined : "text";
  }
  const bytes = Buffer.from(line, "base64");
  if (size === bytes.length) return "base64";
  if (isText) return line === content && mayBeEncodedText(line, bytes) ? undefined : "text";
  const isStandard = line.length % 4 === 0 && !/[_-]/.test(line);
  const isReadable = isUtf8(bytes) && !bytes.some(isControl);
  if (hasSignature(bytes) || (isReadable && (isStandard || line.length >= LONG))) return "base64";
  if (mediaType === "application/octet-stream") return "base64";
  const claimsText = TEXT_TYPE.test(mediaType) || TEXT_NAME.test(name);
  if (isWordlike(line)) return claimsText && !isUtf8(bytes) && !isMostlyAscii(bytes) ? "text" : undefined;
  if (isList(content)) return undefined;
  if (line.endsWith("=") || (isStandard && line.length >= LONG)) return "base64";
  return mediaType && !claimsText ? "base64" : undefined;
}
