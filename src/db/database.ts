import { randomUUID } from "node:crypto";
import type pg from "pg";
import { hasCode } from "../protocol/errors.js";
import { Listener, type NoticeHandler } from "./listener.js";
import { migrate, type SchemaState } from "./migrate.js";
import { Pool } from "./pool.js";
import type { Sql, Transact } from "./sql.js";

/** Is awaited when the server has not answered. It may throw an error that says more. */
type Revive = () => Promise<void>;

/** One replica's open, migrated schema. */
export class Database implements Sql {
  readonly replicaId: string;
  readonly namespace: string;
  readonly schemaVersion: number;
  readonly transaction: Transact;
  readonly #pool: Pool;
  readonly #listener: Listener;
  readonly #failed: (error: unknown) => Promise<never>;

  private constructor(replicaId: string, state: SchemaState, pool: Pool, listener: Listener, revive?: Revive) {
    this.replicaId = replicaId;
    this.namespace = state.namespace;
    this.schemaVersion = state.version;
    this.#failed = async (error) => {
      if (hasCode(error, "database_unavailable"))
        await revive?.().catch((cause: unknown) =>
          Promise.reject(hasCode(cause, "database_unavailable") ? cause : error),
        );
      throw error;
    };
    this.transaction = (work) => pool.transaction(work).catch(this.#failed);
    this.#pool = pool;
    this.#listener = listener;
  }

  static async open(server: pg.ClientConfig, schema: string, poolSize: number, revive?: Revive): Promise<Database> {
    const replicaId = randomUUID();
    // The system's own delay is two hours, for which a listener would not notice that its connection had been cut.
    const keepAlive = { keepAlive: true, keepAliveInitialDelayMillis: 10_000 };
    const connection = { application_name: "turnhold", connectionTimeoutMillis: 10_000, ...keepAlive, ...server };
    // On a connection of its own, since a migration may take as long as it likes.
    const migrating = new Pool({ ...connection, query_timeout: undefined }, schema, 1);
    const state = await migrate(migrating, schema).finally(() => migrating.close());
    const listener = new Listener(connection, schema, replicaId);
    await listener.connect();
    return new Database(replicaId, state, new Pool(connection, schema, poolSize), listener, revive);
  }

  query<Row = Record<string, unknown>>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#pool.query<Row>(text, values).catch(this.#failed);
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
