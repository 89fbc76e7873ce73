import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import type { CheckpointStore } from "../../checkpoint/store.js";
import { type Claims, type RegisterTest, runClaims } from "./claims.js";

const { signal } = new AbortController();

/** A store, and the keys that one claim has used in it. */
class StoreTrial {
  readonly #keys: string[] = [];

  constructor(readonly store: CheckpointStore) {}

  newKey(first: string = randomUUID(), second: string = randomUUID()): string {
    this.#keys.push(`${first}/${second}`);
    return `${first}/${second}`;
  }

  async read(key: string, start = 0, length = 100): Promise<string | undefined> {
    const bytes = await this.store.get(key, { start, length }, signal);
    assert.ok(bytes === undefined || bytes instanceof Uint8Array, "get() must give a Uint8Array or undefined");
    return bytes && Buffer.from(bytes).toString("latin1");
  }

  async cleanUp(): Promise<void> {
    await Promise.all(this.#keys.map((key) => this.store.delete(key, signal)));
  }
}

const CLAIMS: Claims<StoreTrial> = {
  async "gives back any range of a large value, and less where the value ends"(trial) {
    const [key, bytes] = [trial.newKey(), randomBytes(9 << 20)];
    // A view that begins inside its buffer, as a pack can be.
    await trial.store.put(key, new Uint8Array(bytes.buffer, 1, bytes.length - 1), signal);
    const value = bytes.toString("latin1", 1);
    const end = value.length;
    for (const [start, length] of [
      [0, end],
      [0, 1],
      [1234, 5 << 20],
      [end - 3, 10],
      [end + 3, 10],
    ] as const) {
      const isRight = (await trial.read(key, start, length)) === value.slice(start, start + length);
      assert.ok(isRight, `get() is wrong for ${length} bytes from ${start}, in a value of ${end}`);
    }
  },

  async "has nothing under an unknown or a deleted key, and deletes twice without complaint"(trial) {
    const [{ store }, key] = [trial, trial.newKey()];
    assert.equal(await trial.read(key), undefined);
    await store.delete(key, signal);
    await store.put(key, Buffer.from("x"), signal);
    await Promise.all([store.delete(key, signal), store.delete(key, signal)]);
    assert.equal(await trial.read(key), undefined);
  },

  async "keeps apart keys that are written at once and differ in one half"(trial) {
    const halves = [randomUUID(), randomUUID(), randomUUID()];
    const [first = "", ...keys] = halves.flatMap((a) => halves.map((b) => trial.newKey(a, b)));
    await Promise.all([first, ...keys].map((key) => trial.store.put(key, Buffer.from(key), signal)));
    await trial.store.delete(first, signal);
    assert.deepEqual(await Promise.all(keys.map((key) => trial.read(key))), keys);
  },

  async "does nothing once the signal is aborted"(trial) {
    const [{ store }, key, aborted] = [trial, trial.newKey(), AbortSignal.abort()];
    await assert.rejects(store.put(key, Buffer.from("x"), aborted), "put() must reject");
    await assert.rejects(store.get(key, { start: 0, length: 1 }, aborted), "get() must reject");
    assert.equal(await trial.read(key), undefined);
  },

  "passes its own check": ({ store }) => store.check(signal),
};

/**
 * Tests that a store keeps the contract of `CheckpointStore`. It writes under random keys, and deletes them again.
 * Given a runner's `test`, it registers a test for each claim. Without, it runs them, and rejects with all that fail.
 *
 * @example
 * import { test } from "node:test";
 * testCheckpointStore(() => new BlobStore(), test);
 */
export function testCheckpointStore(
  openStore: () => CheckpointStore | Promise<CheckpointStore>,
  test?: RegisterTest,
): Promise<void> {
  const setUp = async (): Promise<StoreTrial> => {
    // Loaded late: it brings zod, which those who want only the scripted model should not wait for.
    const { storeSchema } = await import("../../checkpoint/options.js");
    const { parse } = await import("../../core/parse.js");
    return new StoreTrial(parse(storeSchema, await openStore(), "invalid_settings", "testCheckpointStore"));
  };
  return runClaims(CLAIMS, setUp, test);
}
