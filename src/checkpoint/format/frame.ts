import { promisify } from "node:util";
import zlib from "node:zlib";
import { Cursor } from "./cursor.js";
import { CHUNK, FormatError, type Kind, MAX_CHUNK_BYTES, MAX_TREE_BYTES, must } from "./object.js";

// A frame is the unit of streams and of packs alike, so the host stores what it has verified without compressing again.
// A frame of objects is a block, and its type is their kind.
export const FRAME_HEADER_BYTES = 10;
const MAX_CONTENT_BYTES = MAX_TREE_BYTES + 4;
const MAX_BLOCK_OBJECTS = 4096;
const BLOCK_BYTES = 1 << 20;

const PLAIN = 0;
const DEFLATE = 1;

/** Below this, a trip to the thread pool costs more than the work. */
const INLINE_BYTES = 64 << 10;

const deflate = promisify(zlib.deflateRaw);
const inflate = promisify(zlib.inflateRaw);

function frameOf(type: number, codec: number, payload: Uint8Array, contentLength: number): Buffer {
  const out = new Cursor(Buffer.allocUnsafe(FRAME_HEADER_BYTES + payload.length));
  return out.putU8(type).putU8(codec).putU32(payload.length).putU32(contentLength).putBytes(payload).bytes;
}

export function plainFrame(type: number, content: Uint8Array): Buffer {
  return frameOf(type, PLAIN, content, content.length);
}

/** Deflate is slowest on what is already compressed, so a sample is tried first. */
function looksCompressible(content: Buffer): boolean {
  const step = content.length >> 3;
  const sample = Buffer.concat([0, 2, 4, 6].map((n) => content.subarray(n * step, n * step + 2048)));
  return zlib.deflateRawSync(sample, { level: 1 }).length < sample.length * 0.97;
}

export async function compressedFrame(type: number, content: Buffer): Promise<Buffer> {
  const small = content.length < INLINE_BYTES;
  if (!small && type === CHUNK && !looksCompressible(content)) return plainFrame(type, content);
  const options = { level: 1, chunkSize: content.length + 1024 };
  const payload = small ? zlib.deflateRawSync(content, options) : await deflate(content, options);
  return payload.length < content.length ? frameOf(type, DEFLATE, payload, content.length) : plainFrame(type, content);
}

/** Checks a frame's header, before anything is allocated on its word. */
export function readFrameHeader(frame: Buffer): { codec: number; payloadLength: number; contentLength: number } {
  const input = new Cursor(frame);
  input.u8();
  const codec = input.u8();
  const payloadLength = input.u32();
  const contentLength = input.u32();
  must(codec === PLAIN || codec === DEFLATE, "a frame has an unknown codec");
  must(contentLength <= MAX_CONTENT_BYTES, "a frame is too long");
  must(codec === PLAIN ? payloadLength === contentLength : payloadLength < contentLength, "a frame's lengths disagree");
  return { codec, payloadLength, contentLength };
}

export async function contentOf(frame: Buffer): Promise<Buffer> {
  const { codec, contentLength } = readFrameHeader(frame);
  let content = frame.subarray(FRAME_HEADER_BYTES);
  if (codec === DEFLATE) {
    const options = { maxOutputLength: contentLength, chunkSize: contentLength + 64 };
    try {
      content = contentLength < INLINE_BYTES ? zlib.inflateRawSync(content, options) : await inflate(content, options);
    } catch (cause) {
      throw new FormatError("a frame does not inflate to its stated length", { cause });
    }
  }
  must(content.length === contentLength, "a frame does not inflate to its stated length");
  return content;
}

export function splitBlock(kind: Kind, content: Buffer): Buffer[] {
  const input = new Cursor(content);
  const objects: Buffer[] = [];
  do {
    const object = input.slice(input.u32());
    must(object.length > 1 && object[0] === kind, "an object is empty, or in the wrong kind of block");
    must(kind !== CHUNK || object.length <= MAX_CHUNK_BYTES + 1, "a chunk is too long");
    must(objects.push(object) <= MAX_BLOCK_OBJECTS, "a block holds too many objects");
  } while (!input.done);
  return objects;
}

export function joinBlock(objects: Uint8Array[]): Buffer {
  const out = new Cursor(Buffer.allocUnsafe(objects.reduce((sum, object) => sum + 4 + object.length, 0)));
  for (const object of objects) out.putU32(object.length).putBytes(object);
  return out.bytes;
}

/** Gathers objects of one kind into blocks. It copies them, so the caller may reuse its buffer. */
export class BlockBuilder {
  readonly #kind: Kind;
  readonly #emit: (frame: Promise<Buffer>) => void;
  #out: Cursor | undefined;
  #count = 0;

  constructor(kind: Kind, emit: (frame: Promise<Buffer>) => void) {
    this.#kind = kind;
    this.#emit = emit;
  }

  add(object: Uint8Array): void {
    const length = 4 + object.length;
    if (this.#out && (this.#out.at + length > BLOCK_BYTES || this.#count === MAX_BLOCK_OBJECTS)) this.flush();
    this.#out ??= new Cursor(Buffer.allocUnsafe(Math.max(length, BLOCK_BYTES)));
    this.#out.putU32(object.length).putBytes(object);
    this.#count++;
  }

  flush(): void {
    if (this.#out) this.#emit(compressedFrame(this.#kind, this.#out.bytes.subarray(0, this.#out.at)));
    this.#out = undefined;
    this.#count = 0;
  }
}
