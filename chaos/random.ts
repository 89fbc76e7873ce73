import { createHash } from "node:crypto";

/** Choices that follow from a seed and a name alone, so that one actor's timing does not change another's choices. */
export class Random {
  readonly #name: string;
  #drawn = 0;

  constructor(name: string | number) {
    this.#name = String(name);
  }

  for(name: string | number): Random {
    return new Random(`${this.#name}/${name}`);
  }

  /** From `low` to `high`, both included. */
  between(low: number, high: number): number {
    return low + Math.floor(this.#next() * (high - low + 1));
  }

  chance(share: number): boolean {
    return this.#next() < share;
  }

  pick<Item>(items: readonly Item[]): Item | undefined {
    return items[this.between(0, items.length - 1)];
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const keyed = items.map((item) => ({ item, key: this.#next() }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }

  #next(): number {
    return (
      createHash("sha256")
        .update(`${this.#name}#${this.#drawn++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    );
  }
}
