import { must } from "./object.js";

/** Reads or writes little-endian fields in turn, and never leaves its buffer. Strings are one character per byte. */
export class Cursor {
  readonly bytes: Buffer;
  at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  get done(): boolean {
    return this.at === this.bytes.length;
  }

  /** Steps over a field and returns where it starts. */
  #step(length: number): number {
    must(this.at + length <= this.bytes.length, "a record is cut short");
    this.at += length;
    return this.at - length;
  }

  u8(): number {
    return this.bytes.readUInt8(this.#step(1));
  }

  u16(): number {
    return this.bytes.readUInt16LE(this.#step(2));
  }

  u32(): number {
    return this.bytes.readUInt32LE(this.#step(4));
  }

  i64(): bigint {
    return this.bytes.readBigInt64LE(this.#step(8));
  }

  text(length: number): string {
    return this.bytes.toString("latin1", this.#step(length), this.at);
  }

  slice(length: number): Buffer {
    return this.bytes.subarray(this.#step(length), this.at);
  }

  putU8(value: number): this {
    this.bytes.writeUInt8(value, this.#step(1));
    return this;
  }

  putU16(value: number): this {
    this.bytes.writeUInt16LE(value, this.#step(2));
    return this;
  }

  putU32(value: number): this {
    this.bytes.writeUInt32LE(value, this.#step(4));
    return this;
  }

  putI64(value: bigint): this {
    this.bytes.writeBigInt64LE(value, this.#step(8));
    return this;
  }

  putText(value: string): this {
    this.bytes.write(value, this.#step(value.length), "latin1");
    return this;
  }

  putBytes(value: Uint8Array): this {
    this.bytes.set(value, this.#step(value.length));
    return this;
  }
}
