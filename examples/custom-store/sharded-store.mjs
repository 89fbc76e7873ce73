import { mkdir, open, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { CheckpointStore } from "turnhold";

async function withFile(path, flags, work) {
  const file = await open(path, flags, 0o600);
  return work(file).finally(() => file.close());
}

const sync = (folder) => withFile(folder, "r", (file) => file.sync());

function unlessMissing(error) {
  if (error.code !== "ENOENT") throw error;
}

/** Spreads packs over several folders, such as one on each disk. The folders must exist. */
export class ShardedStore extends CheckpointStore {
  // A second put overwrites what the first one left.
  repeatablePut = true;
  #dirs;

  constructor(dirs) {
    super();
    this.#dirs = dirs.map((dir) => resolve(dir));
    // Another list would look for a pack in another folder, so it is another store.
    this.location = `sharded:${this.#dirs.join(",")}`;
  }

  async put(key, bytes, signal) {
    signal.throwIfAborted();
    const path = this.#pathOf(key);
    const folder = dirname(path);
    // Not recursive: a folder that is missing may be a disk that is not mounted.
    await mkdir(folder, 0o700).catch((error) => error.code === "EEXIST" || Promise.reject(error));
    await withFile(path, "w", (file) => file.writeFile(bytes, { signal }).then(() => file.sync()));
    // The turn commits next, so the names must be on the disk too.
    await Promise.all([sync(folder), sync(dirname(folder))]);
  }

  async get(key, { start, length }, signal) {
    signal.throwIfAborted();
    const read = async (file) => {
      const range = file.createReadStream({ start, end: start + Math.max(length, 1) - 1, autoClose: false, signal });
      return Buffer.concat(await range.toArray()).subarray(0, length);
    };
    return withFile(this.#pathOf(key), "r", read).catch(unlessMissing);
  }

  async delete(key, signal) {
    signal.throwIfAborted();
    const path = this.#pathOf(key);
    await rm(path, { force: true });
    await sync(dirname(path)).catch(unlessMissing);
  }

  #pathOf(key) {
    // A key ends in random hex digits.
    const shard = Number.parseInt(key.slice(-4), 16) % this.#dirs.length;
    return join(this.#dirs[shard], this.nameOf(key));
  }
}
