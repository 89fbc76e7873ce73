import { createDeflate } from "node:zlib";
import { through } from "../export/streams.js";

const DIGITS = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~");
/** A line begins with the letter for its number of bytes. */
const LENGTHS = DIGITS.subarray(10, 62);
const LINE_BYTES = LENGTHS.length;
const LINE_LENGTH = 2 + (LINE_BYTES / 4) * 5;

function base85Lines(bytes: Buffer): Buffer {
  const out = Buffer.allocUnsafe(Math.ceil(bytes.length / LINE_BYTES) * LINE_LENGTH);
  let written = 0;
  for (let start = 0; start < bytes.length; start += LINE_BYTES) {
    const end = Math.min(start + LINE_BYTES, bytes.length);
    out[written++] = LENGTHS[end - start - 1] as number;
    for (let at = start; at < end; at += 4, written += 5) {
      let word = 0;
      for (let byte = at; byte < at + 4; byte++) word = word * 256 + (bytes[byte] ?? 0);
      for (let digit = 4; digit >= 0; digit--, word = Math.floor(word / 85)) {
        out[written + digit] = DIGITS[word % 85] as number;
      }
    }
    out[written++] = 10;
  }
  return out.subarray(0, written);
}

/** A whole file as git's binary patches have it: deflated, in lines of base 85. */
export async function* binaryHunk(
  content: AsyncIterable<Buffer> | Iterable<Buffer>,
  size: number,
): AsyncGenerator<Buffer | string> {
  yield `literal ${size}\n`;
  let rest = Buffer.alloc(0);
  for await (const piece of through(content, createDeflate({ level: 1, chunkSize: 64 << 10 }))) {
    const bytes = Buffer.concat([rest, piece]);
    const whole = bytes.length - (bytes.length % LINE_BYTES);
    yield base85Lines(bytes.subarray(0, whole));
    rest = bytes.subarray(whole);
  }
  yield base85Lines(rest);
  yield "\n";
}
