import { randomUUID } from "node:crypto";
import { Cursor } from "./format/cursor.js";
import { CHUNK, ID_BYTES, idOf, type Kind, must, type ObjectId, TREE } from "./format/object.js";

/** Of packs and their indexes, which checkpoints of either format share. */
const PACK_VERSION = 1;

export const PACK_HEADER = new Cursor(Buffer.alloc(8)).putText("THPK").putU32(PACK_VERSION).bytes;

const PACK_BYTES = 8 << 20;
const PACK_OBJECTS = 32_768;
const BLOCK_RECORD_BYTES = 9 + ID_BYTES;
const OBJECT_RECORD_BYTES = 8 + ID_BYTES;

export interface IndexedObject {
  /** Its number in its segment, for as long as it lasts. */
  ordinal: number;
  size: number;
  id: ObjectId;
}

export interface IndexedBlock {
  kind: Kind;
  /** Where its frame is in the pack. */
  start: number;
  length: number;
  /** The frame's SHA-256, so that it can be verified without being inflated. */
  digest: string;
  records: Buffer;
}

export function decodeIndex(index: Buffer, segmentStart: number): IndexedBlock[] {
  const input = new Cursor(index);
  must(input.u32() === PACK_VERSION, "its index is in a format that this turnhold does not know");
  const blocks: IndexedBlock[] = [];
  for (let start = segmentStart; !input.done; ) {
    const kind = input.u8();
    must(kind === CHUNK || kind === TREE, "its index is damaged");
    const length = input.u32();
    const digest = input.text(ID_BYTES);
    blocks.push({ kind, start, length, digest, records: input.slice(input.u32() * OBJECT_RECORD_BYTES) });
    start += length;
  }
  return blocks;
}

export function objectsOf({ records }: IndexedBlock): IndexedObject[] {
  const input = new Cursor(records);
  const objects: IndexedObject[] = [];
  while (!input.done) objects.push({ ordinal: input.u32(), size: input.u32(), id: input.text(ID_BYTES) });
  return objects;
}

export function isUsed(used: Uint8Array, ordinal: number): boolean {
  return (((used[ordinal >> 3] ?? 0) >> (ordinal & 7)) & 1) === 1;
}

/** For each object of the block, whether its bit is set. */
export function usedIn({ records }: IndexedBlock, used: Uint8Array): boolean[] {
  const flags: boolean[] = [];
  for (let at = 0; at < records.length; at += OBJECT_RECORD_BYTES) flags.push(isUsed(used, records.readUInt32LE(at)));
  return flags;
}

export function bitsOf(ordinals: Iterable<number>): Buffer {
  const bytes: number[] = [];
  for (const ordinal of ordinals) {
    while (bytes.length <= ordinal >> 3) bytes.push(0);
    bytes[ordinal >> 3] = (bytes[ordinal >> 3] as number) | (1 << (ordinal & 7));
  }
  return Buffer.from(new Uint8Array(bytes).buffer);
}

/** The ordinal of the block's object with this id, if its bit is set. */
export function ordinalOf({ records }: IndexedBlock, id: ObjectId, used: Uint8Array): number | undefined {
  for (let at = records.indexOf(id, 0, "latin1"); at !== -1; at = records.indexOf(id, at + 1, "latin1")) {
    const ordinal = at % OBJECT_RECORD_BYTES === 8 ? records.readUInt32LE(at - 8) : undefined;
    if (ordinal !== undefined && isUsed(used, ordinal)) return ordinal;
  }
  return undefined;
}

/** Objects are numbered as they arrive, so each block has a range of ordinals to itself. */
export function blockWith(blocks: IndexedBlock[], ordinal: number): IndexedBlock | undefined {
  return blocks.find(
    ({ records }) =>
      records.readUInt32LE(0) <= ordinal && ordinal <= records.readUInt32LE(records.length - OBJECT_RECORD_BYTES),
  );
}

export interface NewSegment {
  id: string;
  start: number;
  index: Buffer;
}

export interface NewPack {
  id: string;
  bytes: Buffer;
  objectBytes: number;
  segments: NewSegment[];
}

/** Lays blocks out as one pack. */
export class PackBuilder {
  readonly #segments = new Map<string, { frame: Buffer; record: Buffer }[]>();
  #size = PACK_HEADER.length;
  #objectBytes = 0;
  objectCount = 0;

  get isFull(): boolean {
    return this.#size >= PACK_BYTES || this.objectCount >= PACK_OBJECTS;
  }

  add(segmentId: string, frame: Buffer, objects: IndexedObject[]): void {
    const record = new Cursor(Buffer.allocUnsafe(BLOCK_RECORD_BYTES + objects.length * OBJECT_RECORD_BYTES));
    record.putU8(frame.readUInt8(0)).putU32(frame.length).putText(idOf(frame)).putU32(objects.length);
    for (const { ordinal, size, id } of objects) {
      record.putU32(ordinal).putU32(size).putText(id);
      this.#objectBytes += size;
    }
    const blocks = this.#segments.get(segmentId) ?? [];
    blocks.push({ frame, record: record.bytes });
    this.#segments.set(segmentId, blocks);
    this.#size += frame.length;
    this.objectCount += objects.length;
  }

  finish(): NewPack {
    const out = new Cursor(Buffer.allocUnsafe(this.#size)).putBytes(PACK_HEADER);
    const version = new Cursor(Buffer.alloc(4)).putU32(PACK_VERSION).bytes;
    const segments = [...this.#segments].map(([id, blocks]) => {
      const start = out.at;
      // Trees first, in their order, so that one request reads them all.
      const ordered = [TREE, CHUNK].flatMap((kind) => blocks.filter(({ frame }) => frame[0] === kind));
      for (const { frame } of ordered) out.putBytes(frame);
      return { id, start, index: Buffer.concat([version, ...ordered.map(({ record }) => record)]) };
    });
    return { id: randomUUID(), bytes: out.bytes, objectBytes: this.#objectBytes, segments };
  }
}
