import { randomBytes, randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import type { CheckpointStore } from "../../src/checkpoint/store.js";

const signal = new AbortController().signal;
const newKey = () => `${randomUUID()}/${randomUUID()}`;

/** What every checkpoint store must do. */
export function storeContract(name: string, open: () => CheckpointStore | Promise<CheckpointStore>) {
  const read = async (store, key, start, length) => {
    const bytes = await store.get(key, { start, length }, signal);
    return bytes && Buffer.from(bytes).toString("latin1");
  };

  describe(name, () => {
    test("gives back any range of a large value, and less where the value ends", async () => {
      const [store, key, bytes] = [await open(), newKey(), randomBytes(9 << 20)];
      await store.put(key, new Uint8Array(bytes.buffer, 1, bytes.length - 1), signal);
      const value = bytes.toString("latin1", 1);
      for (const [start, length] of [
        [0, value.length],
        [0, 1],
        [1234, 5 << 20],
        [value.length - 3, 10],
        [value.length + 3, 10],
      ]) {
        expect((await read(store, key, start, length)) === value.slice(start, start + length)).toBe(true);
      }
    });

    test("has nothing under an unknown or a deleted key, and deletes twice without complaint", async () => {
      const [store, key] = [await open(), newKey()];
      expect(await read(store, key, 0, 1)).toBeUndefined();
      await store.delete(key, signal);
      await store.put(key, Buffer.from("x"), signal);
      await Promise.all([store.delete(key, signal), store.delete(key, signal)]);
      expect(await read(store, key, 0, 1)).toBeUndefined();
    });

    test("keeps apart keys that are written at once and differ in one half", async () => {
      const store = await open();
      const halves = [randomUUID(), randomUUID(), randomUUID()];
      const [first, ...keys] = halves.flatMap((a) => halves.map((b) => `${a}/${b}`));
      await Promise.all([first, ...keys].map((key) => store.put(key, Buffer.from(key), signal)));
      await store.delete(first, signal);
      expect(await Promise.all(keys.map((key) => read(store, key, 0, 100)))).toEqual(keys);
    });

    test("does nothing once the signal is aborted", async () => {
      const [store, key, aborted] = [await open(), newKey(), AbortSignal.abort()];
      await expect(store.put(key, Buffer.from("x"), aborted)).rejects.toThrow();
      await expect(store.get(key, { start: 0, length: 1 }, aborted)).rejects.toThrow();
      expect(await read(store, key, 0, 1)).toBeUndefined();
    });
  });
}
