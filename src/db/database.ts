import { randomUUID } from "node:crypto";
import type pg from "pg";
import { Listener, type NoticeHandler } from "./listener.js";
import { migrate, type SchemaState } from "./migrate.js";
import { Pool } from "./pool.js";
import type { Sql, Transact } from "./sql.js";

/** One replica's open, migrated schema. */
export class Database implements Sql {
  readonly replicaId: string;
  readonly namespace: string;
  readonly schemaVersion: number;
  readonly transaction: Transact;
  readonly #pool: Pool;
  readonly #listener: Listener;

  private constructor(replicaId: string, state: SchemaState, pool: Pool, listener: Listener) {
    this.replicaId = replicaId;
    this.namespace = state.namespace;
    this.schemaVersion = state.version;
    this.transaction = pool.transaction;
    this.#pool = pool;
    this.#listener = listener;
  }

  static async open(server: pg.ClientConfig, schema: string, poolSize: number): Promise<Database> {
    const replicaId = randomUUID();
    // The system's own delay is two hours, for which a listener would not notice that its connection had been cut.
    const keepAlive = { keepAlive: true, keepAliveInitialDelayMillis: 10_000 };
    const connection = { application_name: "turnhold", connectionTimeoutMillis: 10_000, ...keepAlive, ...server };
    // On a connection of its own, since a migration may take as long as it likes.
    const migrating = new Pool({ ...connection, query_timeout: undefined }, schema, 1);
    const state = await migrate(migrating, schema).finally(() => migrating.close());
    const listener = new Listener(connection, schema, replicaId);
    await listener.connect();
    return new Database(replicaId, state, new Pool(connection, schema, poolSize), listener);
  }

  query<Row = Record<string, unknown>>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#pool.query<Row>(text, values);
  }

  /** Hears what any replica sends with `pg_notify(current_schema(), …)`. Returns the function that stops it. */
  subscribe(handler: NoticeHandler): () => void {
    return this.#listener.subscribe(handler);
  }

  async close(): Promise<void> {
    await this.#listener.close();
    await this.#pool.close();
  }
}
