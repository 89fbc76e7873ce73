import { hasCode, messageOf, TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import { FILE_LOCATION, FileCheckpointStore } from "./file-store.js";
import { POSTGRES, PostgresStore } from "./postgres-store.js";
import { S3_LOCATION, S3CheckpointStore } from "./s3/s3-store.js";
import type { CheckpointStore } from "./store.js";

export interface PackName {
  packId: string;
  store: string;
}

/** A store from its location alone. For a bucket, the endpoint and the credentials come from the environment. */
function storeAt(location: string): CheckpointStore | undefined {
  if (location.startsWith(FILE_LOCATION)) return new FileCheckpointStore({ dir: location.slice(FILE_LOCATION.length) });
  if (!location.startsWith(S3_LOCATION)) return undefined;
  const [bucket = "", ...folders] = location.slice(S3_LOCATION.length).split("/");
  return new S3CheckpointStore({ bucket, prefix: folders.join("/") });
}

export interface StoreAccess {
  /** For a command that has no agent to name its store: any folder or bucket that a pack's row names is read. */
  opensFolders?: boolean | undefined;
  /**
   * With `opensFolders`: the stores that are open already, by location. New ones are added. A bucket's client has
   * sockets and credentials, so a server keeps one map for all its requests.
   */
  opened?: Map<string, CheckpointStore> | undefined;
  /** Makes the calls of the agent's own store that are safe to repeat. */
  retry?: (<Result>(call: () => Promise<Result>, signal: AbortSignal) => Promise<Result>) | undefined;
}

/** The stores that one agent can reach: its own, and always Postgres. It turns their failures into TurnholdErrors. */
export class PackStores {
  /** The location that new packs go to. */
  readonly own: string;
  readonly #db: Database;
  readonly #stores: Map<string, CheckpointStore>;
  readonly #opened: Map<string, CheckpointStore> | undefined;
  readonly #retry: StoreAccess["retry"];

  constructor(db: Database, own: CheckpointStore | undefined, access: StoreAccess = {}) {
    const { opensFolders, opened = new Map(), retry } = access;
    this.own = own?.location ?? POSTGRES;
    this.#db = db;
    this.#stores = new Map([new PostgresStore(db), ...(own ? [own] : [])].map((store) => [store.location, store]));
    this.#opened = opensFolders ? opened : undefined;
    this.#retry = retry;
  }

  get locations(): string[] {
    return [...this.#stores.keys()];
  }

  keyOf(packId: string): string {
    return `${this.#db.namespace}/${packId}`;
  }

  /** Writes a pack whose row is already committed. */
  async put(pack: PackName, bytes: Buffer, signal: AbortSignal): Promise<void> {
    await this.#use(pack, "write", signal, (store, key) => store.put(key, bytes, signal));
    // Unfenced, since a writer that has lost its lease must report this too. Losing it only keeps a dead row, so it
    // need not wait for the disk.
    await this.#db.query(
      `UPDATE packs SET written = true, due_at = CASE WHEN state = 'dead' THEN now() ELSE due_at END
       WHERE id = $1 RETURNING set_config('synchronous_commit', 'off', true)`,
      [pack.packId],
    );
  }

  async get(pack: PackName, start: number, length: number, signal: AbortSignal): Promise<Buffer | undefined> {
    const bytes = await this.#use(pack, "read", signal, (store, key) => store.get(key, { start, length }, signal));
    return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  delete(pack: PackName, signal: AbortSignal): Promise<void> {
    return this.#use(pack, "delete", signal, (store, key) => store.delete(key, signal));
  }

  async #use<Result>(
    { packId, store: location }: PackName,
    verb: "write" | "read" | "delete",
    signal: AbortSignal,
    work: (store: CheckpointStore, key: string) => Promise<Result>,
  ): Promise<Result> {
    const store = this.#stores.get(location) ?? this.#open(packId, location);
    const call = (): Promise<Result> => work(store, this.keyOf(packId));
    const mayRepeat = location === this.own && (verb === "read" || (verb === "write" && store.repeatablePut));
    try {
      return await (mayRepeat && this.#retry ? this.#retry(call, signal) : call());
    } catch (cause) {
      signal.throwIfAborted();
      if (hasCode(cause, "database_unavailable", "closed", "dependency_missing")) throw cause;
      throw new TurnholdError(
        "checkpoint_store_failed",
        `The store "${location}" could not ${verb} pack ${packId} (${messageOf(cause)}). Check its space and access.`,
        { cause },
      );
    }
  }

  #open(packId: string, location: string): CheckpointStore {
    const store = this.#opened && (this.#opened.get(location) ?? storeAt(location));
    if (store) {
      this.#opened?.set(location, store);
      return store;
    }
    const problem = this.#opened
      ? "a custom store, which cannot be opened by its location alone. Read it through an agent that has the store, " +
        "or a server with that agent or with the store among a factory's checkpointStores."
      : `but the one configured is "${this.own}". Configure that store.`;
    throw new TurnholdError("checkpoint_store_failed", `Pack ${packId} is in the store "${location}", ${problem}`);
  }
}
