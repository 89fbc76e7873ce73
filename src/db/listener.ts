import pg from "pg";
import { unavailable, unlessSilent } from "./pool.js";

/** Gets each notice's payload, or `undefined` after a reconnection, when any notice may have been missed. */
export type NoticeHandler = (payload: string | undefined) => void;

// pg has had this since 8.7, but its types leave it out.
type Client = pg.Client & { unref(): void };

const RECONNECT_DELAY_MS = 250;

/**
 * A replica's one standing connection. It hears the schema's notices, and holds an advisory lock that tells other
 * replicas that this one is alive. It never keeps the process from exiting.
 */
export class Listener {
  readonly #connection: pg.ClientConfig;
  readonly #channel: string;
  readonly #replicaId: string;
  readonly #handlers = new Set<NoticeHandler>();
  #client: Client | undefined;
  #closed = false;

  constructor(connection: pg.ClientConfig, channel: string, replicaId: string) {
    this.#connection = connection;
    this.#channel = channel;
    this.#replicaId = replicaId;
  }

  async connect(): Promise<void> {
    const client = new pg.Client(this.#connection) as Client;
    client.on("error", () => {});
    client.on("notification", ({ payload }) => this.#dispatch(payload ?? ""));
    try {
      await client.connect();
      await client.query(`LISTEN ${pg.escapeIdentifier(this.#channel)}`);
      await client.query("SELECT pg_advisory_lock(hashtextextended($1, 0))", [this.#replicaId]);
    } catch (error) {
      await client.end();
      throw unavailable(error);
    }
    if (this.#closed) return client.end();
    this.#client = client;
    client.once("end", () => this.#reconnect());
    client.unref();
  }

  subscribe(handler: NoticeHandler): () => void {
    this.#handlers.add(handler);
    return () => this.#handlers.delete(handler);
  }

  #dispatch(payload: string | undefined): void {
    for (const handler of this.#handlers) handler(payload);
  }

  #reconnect(): void {
    this.#client = undefined;
    setTimeout(() => {
      if (this.#closed) return;
      this.connect().then(
        () => this.#dispatch(undefined),
        () => this.#reconnect(),
      );
    }, RECONNECT_DELAY_MS).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await unlessSilent(this.#client?.end());
  }
}
