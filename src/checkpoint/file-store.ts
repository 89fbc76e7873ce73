import { mkdir, open, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { systemCodeOf, TurnholdError } from "../core/errors.js";
import { CheckpointStore } from "./store.js";

/** @internal */
export const FILE_LOCATION = "file:";

/**
 * @example
 * const options: FileCheckpointStoreOptions = { dir: "/mnt/efs/checkpoints", shared: true };
 */
export interface FileCheckpointStoreOptions {
  /** Created if need be. Several databases may use one folder. Packs are recorded by this path, so keep it the same. */
  dir: string;
  /** Say true if every replica sees this folder at this path, as on a network file system. Default: false. */
  shared?: boolean;
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, "r");
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

/**
 * Keeps the bytes of checkpoints in a folder that only this user can read, instead of in Postgres.
 *
 * @example
 * const store = new FileCheckpointStore({ dir: "/var/lib/turnhold/checkpoints" });
 */
export class FileCheckpointStore extends CheckpointStore {
  readonly location: string;
  override readonly shared: boolean;
  override readonly repeatablePut = true;
  readonly #dir: string;
  /** Folders whose own names are known to be on disk. */
  readonly #durable = new Set<string>();

  constructor(options: FileCheckpointStoreOptions) {
    super();
    const { dir, shared = false, ...unknown } = options ?? {};
    const extra = Object.keys(unknown).join(", ");
    if (typeof dir !== "string" || !dir || dir.includes("\0") || typeof shared !== "boolean" || extra) {
      const message = `FileCheckpointStore takes { dir: a folder's path, shared?: boolean }${extra && `, not ${extra}`}.`;
      throw new TurnholdError("invalid_settings", message);
    }
    this.#dir = resolve(dir);
    this.location = FILE_LOCATION + this.#dir;
    this.shared = shared;
  }

  async put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const path = this.#pathOf(key);
    const folder = dirname(path);
    const created = await mkdir(folder, { recursive: true, mode: 0o700 });
    // No temporary name: nothing reads a pack before it is whole, and a collector can find a torn one by its key.
    const file = await open(path, "wx", 0o600);
    try {
      await file
        .writeFile(bytes, { signal })
        .then(() => file.sync())
        .finally(() => file.close());
      await this.#syncFolders(folder, created);
    } catch (error) {
      // The part that was written would refuse the next try, and may be what fills the disk.
      await rm(path, { force: true }).catch(() => {});
      throw error;
    }
  }

  async get(
    key: string,
    { start, length }: { start: number; length: number },
    signal: AbortSignal,
  ): Promise<Uint8Array | undefined> {
    signal.throwIfAborted();
    const file = await open(this.#pathOf(key), "r").catch((error: unknown) => {
      if (systemCodeOf(error) !== "ENOENT") throw error;
    });
    if (!file) return undefined;
    try {
      const bytes = Buffer.allocUnsafe(length);
      let done = 0;
      while (done < length) {
        const { bytesRead } = await file.read(bytes, done, length - done, start + done);
        if (bytesRead === 0) break;
        done += bytesRead;
      }
      return bytes.subarray(0, done);
    } finally {
      await file.close();
    }
  }

  async delete(key: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const path = this.#pathOf(key);
    await rm(path, { force: true });
    // The row goes next. A file that came back after a power cut would never be found again.
    await syncFolder(dirname(path)).catch((error: unknown) => {
      if (systemCodeOf(error) !== "ENOENT") throw error;
    });
  }

  /** `created` is the topmost folder that had to be made. */
  async #syncFolders(folder: string, created: string | undefined): Promise<void> {
    await syncFolder(folder);
    if (!created && this.#durable.has(folder)) return;
    // Another process may have made the folder a moment ago, and not yet have synced its parent.
    for (let made = folder; made.length >= (created ?? folder).length; made = dirname(made)) {
      await syncFolder(dirname(made));
    }
    this.#durable.add(folder);
  }

  #pathOf(key: string): string {
    return join(this.#dir, this.nameOf(key));
  }
}
