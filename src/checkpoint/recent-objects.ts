import { LRUCache } from "lru-cache";
import type { ObjectId } from "./format/object.js";

/** The trees of about 100,000 files. */
const CAPACITY_BYTES = 8 << 20;
const OVERHEAD_BYTES = 160;

/**
 * Trees and ignore files that were seen lately. Each checkpoint of a warm computer hands it to the next, so that a
 * turn learns what it changed without asking the store.
 */
export class RecentObjects {
  // As text: a small Buffer would keep the whole block or slab that it lies in.
  readonly #objects = new LRUCache<ObjectId, string>({ maxSize: CAPACITY_BYTES });

  get(id: ObjectId): Buffer | undefined {
    const text = this.#objects.get(id);
    return text === undefined ? undefined : Buffer.from(text, "latin1");
  }

  add(id: ObjectId, object: Buffer): void {
    if (object.length > CAPACITY_BYTES / 4) return;
    this.#objects.set(id, object.toString("latin1"), { size: object.length + OVERHEAD_BYTES });
  }
}
