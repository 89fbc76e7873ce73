import { randomUUID } from "node:crypto";
import { hasCode } from "../core/errors.js";
import type { PeerSettings } from "../core/peer-settings.js";
import { DbEndpoint } from "./connection/endpoint.js";
import type { Use } from "./connection/slots.js";
import type { NoticeHandler, NoticeListener } from "./listener.js";
import { migrate, type SchemaState } from "./migrate.js";
import { SCHEMA_VERSION } from "./migration-list.js";
import { Pool } from "./pool.js";
import type { Sql, Transact } from "./sql.js";
import { openListener, type ServerAddress } from "./standing.js";

/** Is awaited when the server has not answered. It may throw an error that says more. */
type Revive = () => Promise<void>;

interface Parts {
  replicaId: string;
  state: SchemaState;
  pool: Pool;
  listener: NoticeListener;
  revive: Revive | undefined;
  peerSettings: PeerSettings;
}

/** One replica's open, migrated schema. */
export class Database implements Sql {
  readonly replicaId: string;
  readonly namespace: string;
  /** The version that this code works with. A later release may have moved the schema itself further. */
  readonly schemaVersion: number;
  readonly transaction: Transact;
  /** The same database, with the use of the connections that are kept for turns. Never answer a request with it. */
  readonly forTurns: Database;
  /** The connection outside the pool, for short statements that must never queue behind the pool's. */
  readonly standing: Pick<NoticeListener, "query" | "gather">;
  readonly peerSettings: PeerSettings;
  readonly #use: Use;
  readonly #pool: Pool;
  readonly #listener: NoticeListener;
  readonly #failed: (error: unknown) => Promise<never>;

  private constructor(parts: Parts, use: Use) {
    const { replicaId, state, pool, listener, revive } = parts;
    this.replicaId = replicaId;
    this.namespace = state.namespace;
    this.schemaVersion = SCHEMA_VERSION;
    this.#failed = async (error) => {
      if (hasCode(error, "database_unavailable"))
        await revive?.().catch((cause: unknown) =>
          Promise.reject(hasCode(cause, "database_unavailable") ? cause : error),
        );
      throw error;
    };
    this.transaction = (work) => pool.transaction(work, use).catch(this.#failed);
    this.forTurns = use === "turn" ? this : new Database(parts, "turn");
    this.standing = listener;
    this.peerSettings = parts.peerSettings;
    this.#use = use;
    this.#pool = pool;
    this.#listener = listener;
  }

  static async open(
    server: ServerAddress,
    schema: string,
    poolSize: number,
    revive?: Revive,
    peerSettings: PeerSettings = {},
  ): Promise<Database> {
    const replicaId = randomUUID();
    const endpoint = new DbEndpoint(server);
    const pool = new Pool(endpoint, schema, poolSize);
    // A pool of its own, since a migration may take as long as it likes.
    const migrating = new Pool(endpoint, schema, 1, { query_timeout: undefined });
    let listener: NoticeListener | undefined;
    try {
      // First, so that a set-up which is refused has changed nothing.
      listener = await openListener(server, { endpoint, pool }, schema, replicaId);
      const state = await migrate(migrating, schema);
      return new Database({ replicaId, state, pool, listener, revive, peerSettings }, "other");
    } catch (error) {
      await Promise.all([listener?.close(), pool.close()]);
      throw error;
    } finally {
      await migrating.close();
    }
  }

  /** The address from which this process reaches Postgres, and so the likeliest at which other replicas reach it. */
  get localAddress(): string {
    return this.#listener.localAddress;
  }

  /** Statements are waiting for a connection. */
  get isCrowded(): boolean {
    return this.#pool.isCrowded;
  }

  query<Row = Record<string, unknown>>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#pool.query<Row>(text, values, this.#use).catch(this.#failed);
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
