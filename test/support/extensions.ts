import { CheckpointStore, Sandbox } from "../../src/index.js";

/** As a user would write it, with only what is required. */
export class MemoryStore extends CheckpointStore {
  location = "memory:test";
  values = new Map();

  async put(key, bytes, signal) {
    signal.throwIfAborted();
    this.values.set(key, Buffer.from(bytes));
  }

  async get(key, { start, length }, signal) {
    signal.throwIfAborted();
    return this.values.get(key)?.subarray(start, start + length);
  }

  async delete(key) {
    this.values.delete(key);
  }
}

export class CustomSandbox extends Sandbox {}

/** Only the members that a provider must have, and of a link only its stream. */
export function smallestOf({ engine, create, find, connect, destroy }) {
  const streamOnly = async (id) => ({ stream: (await connect(id)).stream });
  return { kind: "smallest", engine, create, find, connect: streamOnly, destroy };
}
