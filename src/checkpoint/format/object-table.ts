import { ID_BYTES, type ObjectId } from "./object.js";

/** A row is 16 words: the id, a float for the bytes of file data at or below the object, then these. */
export const COLUMN = { size: 10, depth: 11, entries: 12, childrenEnd: 13, segment: 14, ordinal: 15 } as const;
type Column = (typeof COLUMN)[keyof typeof COLUMN];

const ROW_WORDS = 16;
const ROW_BYTES = ROW_WORDS * 4;

// Secret, so that a guest cannot search for ids that share a slot.
const oddSecret = (): number => (Math.random() * 2 ** 32) | 1;
const [SECRET_A, SECRET_B] = [oddSecret(), oddSecret()];

function slotOf(a: number, b: number, slots: Uint32Array): number {
  return (Math.imul(a, SECRET_A) + Math.imul(b, SECRET_B)) >>> (Math.clz32(slots.length) + 1);
}

/** Objects by id, numbered as they are added. About 75 bytes each, and none of them on the JavaScript heap. */
export class ObjectTable {
  count = 0;
  #bytes = Buffer.alloc(0);
  #words = new Uint32Array(0);
  #floats = new Float64Array(0);
  /** Open addressing. A slot holds a row's number plus one. */
  #slots = new Uint32Array(16);

  copy(): ObjectTable {
    const copy = new ObjectTable();
    copy.count = this.count;
    copy.#bytes = this.#bytes;
    copy.#resize(this.count + 256);
    copy.#slots = this.#slots.slice();
    return copy;
  }

  /** The object's row, or -1. */
  find(id: ObjectId): number {
    const slots = this.#slots;
    for (let slot = slotOf(wordOf(id, 0), wordOf(id, 1), slots); slots[slot]; slot = (slot + 1) % slots.length) {
      const row = (slots[slot] as number) - 1;
      let word = 0;
      while (word < ID_BYTES / 4 && this.#words[row * ROW_WORDS + word] === wordOf(id, word)) word++;
      if (word === ID_BYTES / 4) return row;
    }
    return -1;
  }

  add(id: ObjectId, dataBytes: number): number {
    if (this.count * ROW_BYTES === this.#bytes.length) this.#resize(Math.ceil(this.count * 1.5) + 64);
    const row = this.count++;
    for (let word = 0; word < ID_BYTES / 4; word++) this.#words[row * ROW_WORDS + word] = wordOf(id, word);
    this.#floats[row * (ROW_WORDS / 2) + 4] = dataBytes;
    if (this.count * 1.5 > this.#slots.length) this.#reindex();
    else this.#index(row);
    return row;
  }

  dataBytes(row: number): number {
    return this.#floats[row * (ROW_WORDS / 2) + 4] as number;
  }

  get(row: number, column: Column): number {
    return this.#words[row * ROW_WORDS + column] as number;
  }

  set(row: number, column: Column, value: number): void {
    this.#words[row * ROW_WORDS + column] = value;
  }

  /** Drops the rows that are not marked. The rest keep their order. */
  keep(marked: Uint8Array): void {
    let kept = 0;
    for (let start = marked.indexOf(1); start !== -1; ) {
      const gap = marked.indexOf(0, start);
      const end = gap === -1 ? this.count : gap;
      this.#words.copyWithin(kept * ROW_WORDS, start * ROW_WORDS, end * ROW_WORDS);
      kept += end - start;
      start = marked.indexOf(1, end);
    }
    this.#words.fill(0, kept * ROW_WORDS, this.count * ROW_WORDS);
    this.count = kept;
    if (this.#bytes.length > (kept * 1.1 + 512) * ROW_BYTES) this.#resize(kept);
    this.#reindex();
  }

  #resize(rows: number): void {
    const memory = new ArrayBuffer(rows * ROW_BYTES);
    const bytes = Buffer.from(memory);
    this.#bytes.copy(bytes, 0, 0, this.count * ROW_BYTES);
    this.#bytes = bytes;
    this.#words = new Uint32Array(memory);
    this.#floats = new Float64Array(memory);
  }

  #reindex(): void {
    this.#slots = new Uint32Array(2 ** Math.ceil(Math.log2(this.count * 1.6 + 16)));
    for (let row = 0; row < this.count; row++) this.#index(row);
  }

  #index(row: number): void {
    const slots = this.#slots;
    let slot = slotOf(this.#words[row * ROW_WORDS] as number, this.#words[row * ROW_WORDS + 1] as number, slots);
    while (slots[slot]) slot = (slot + 1) % slots.length;
    slots[slot] = row + 1;
  }
}

function wordOf(id: ObjectId, word: number): number {
  const at = word * 4;
  const low = id.charCodeAt(at) | (id.charCodeAt(at + 1) << 8);
  return (low | (id.charCodeAt(at + 2) << 16) | (id.charCodeAt(at + 3) << 24)) >>> 0;
}
