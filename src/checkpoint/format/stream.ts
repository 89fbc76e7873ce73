import { ahead } from "./ahead.js";
import { Cursor } from "./cursor.js";
import { contentOf, FRAME_HEADER_BYTES, plainFrame, readFrameHeader, splitBlock } from "./frame.js";
import { CHUNK, FORMAT_VERSION, ID_BYTES, isKnownFormat, type Kind, must, type ObjectId, TREE } from "./object.js";

const ROOT = 3;
const END = 4;
const MAGIC = "THCS";

export const MAX_SKIPPED_PATHS = 100;
export const MAX_SKIPPED_PATH_BYTES = 1024;

/** Sockets, FIFOs and devices: how many there were, and the first few by path, one character per byte. */
export interface Skipped {
  count: number;
  paths: string[];
}

export type StreamRecord =
  | { type: "block"; kind: Kind; frame: Buffer; objects: Buffer[] }
  | { type: "root"; id: ObjectId }
  | { type: "end"; skipped: Skipped };

export function streamHeader(): Buffer {
  return new Cursor(Buffer.alloc(8)).putText(MAGIC).putU32(FORMAT_VERSION).bytes;
}

export function rootFrame(id: ObjectId): Buffer {
  return plainFrame(ROOT, Buffer.from(id, "latin1"));
}

export function endFrame({ count, paths }: Skipped = { count: 0, paths: [] }): Buffer {
  const out = new Cursor(Buffer.alloc(paths.reduce((sum, path) => sum + 2 + path.length, 4))).putU32(count);
  for (const path of paths) out.putU16(path.length).putText(path);
  return plainFrame(END, out.bytes);
}

function decodeSkipped(content: Buffer): Skipped {
  const input = new Cursor(content);
  const skipped: Skipped = { count: input.u32(), paths: [] };
  while (!input.done) {
    const path = input.text(input.u16());
    must(path.length <= MAX_SKIPPED_PATH_BYTES, "a skipped path is too long");
    must(skipped.paths.push(path) <= Math.min(skipped.count, MAX_SKIPPED_PATHS), "too many skipped paths are listed");
  }
  return skipped;
}

/** Cuts a stream into frames, and checks their order: blocks with one root among them, then the end and no more. */
async function* framesOf(stream: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let awaited: "magic" | "header" | "payload" | "nothing" = "magic";
  let buffer = Buffer.alloc(8);
  let filled = 0;
  let rooted = false;
  for await (const piece of stream) {
    for (let at = 0; at < piece.length; ) {
      must(awaited !== "nothing", "bytes follow the end of the stream");
      const taken = piece.subarray(at, at + buffer.length - filled);
      buffer.set(taken, filled);
      at += taken.length;
      filled += taken.length;
      if (filled < buffer.length) break;
      if (awaited === "header") {
        const { payloadLength } = readFrameHeader(buffer);
        must(payloadLength > 0, "a frame is empty");
        const frame = Buffer.allocUnsafe(FRAME_HEADER_BYTES + payloadLength);
        frame.set(buffer);
        buffer = frame;
        awaited = "payload";
        continue;
      }
      if (awaited === "magic") {
        must(buffer.toString("latin1", 0, 4) === MAGIC, "it is not a checkpoint stream");
        must(isKnownFormat(buffer.readUInt32LE(4)), "it is in a format that this turnhold does not know");
        awaited = "header";
      } else {
        const type = buffer[0];
        must(type === CHUNK || (rooted ? type === END : type === TREE || type === ROOT), "a frame is out of place");
        rooted ||= type === ROOT;
        awaited = type === END ? "nothing" : "header";
        yield buffer;
      }
      buffer = Buffer.alloc(FRAME_HEADER_BYTES);
      filled = 0;
    }
  }
  must(awaited === "nothing", "the stream is cut short");
}

async function recordOf(frame: Buffer): Promise<StreamRecord> {
  const type = frame[0];
  const content = await contentOf(frame);
  if (type === CHUNK || type === TREE) return { type: "block", kind: type, frame, objects: splitBlock(type, content) };
  if (type === END) return { type: "end", skipped: decodeSkipped(content) };
  must(content.length === ID_BYTES, "the root is not an object id");
  return { type: "root", id: content.toString("latin1") };
}

/** Reads a stream from anyone, in bounded memory. Throws FormatError, or whatever the stream itself throws. */
export function readStream(stream: AsyncIterable<Uint8Array>): AsyncGenerator<StreamRecord> {
  return ahead(framesOf(stream), 3, recordOf);
}
