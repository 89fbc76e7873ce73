import type pg from "pg";
import { hasCode, TurnholdError } from "../core/errors.js";
import { disconnect } from "./connection/connect.js";
import type { DbConnection, DbEndpoint } from "./connection/endpoint.js";
import { classified, unavailable } from "./connection/failure.js";
import { beginWithSettings, setForSession } from "./connection/settings.js";
import { ConnectionSlots, type Use } from "./connection/slots.js";
import type { Sql } from "./sql.js";

const WAIT_MS = 10_000;
const IDLE_MS = 300_000;

const statementNames = new Map<string, string>();

function prepared(text: string, values?: readonly unknown[]): pg.QueryConfig {
  if (!values) return { text };
  const name = statementNames.get(text) ?? `turnhold_${statementNames.size}`;
  statementNames.set(text, name);
  return { name, text, values: values as unknown[] };
}

type Work<Result> = (sql: Sql) => Promise<Result>;

/** `begin` is given on a shared session, where every statement has to come after it. */
type Borrower<Result> = (sql: Sql, begin: string | undefined) => Promise<Result>;

async function inTransaction<Result>(tx: Sql, begin: string, work: Work<Result>): Promise<Result> {
  try {
    await tx.query(begin);
    const result = await work(tx);
    await tx.query("COMMIT");
    return result;
  } catch (error) {
    await tx.query("ROLLBACK").catch(() => {});
    throw error;
  }
}

/**
 * The connections to one schema. Behind a transaction pooler it leaves nothing in a session: every statement is in a
 * transaction that has its own settings, and none is prepared. It is not pg's pool, which can neither put one waiter
 * before another nor try a connection a second way, as `sslmode=prefer` needs.
 */
export class Pool implements Sql {
  readonly #endpoint: DbEndpoint;
  readonly #schema: string;
  readonly #overrides: pg.ClientConfig | undefined;
  readonly #slots: ConnectionSlots;
  /** The most recently used is last. */
  readonly #idle: { connection: DbConnection; expiry: NodeJS.Timeout }[] = [];
  readonly #busy = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(endpoint: DbEndpoint, schema: string, size: number, overrides?: pg.ClientConfig) {
    this.#endpoint = endpoint;
    this.#schema = schema;
    this.#overrides = overrides;
    this.#slots = new ConnectionSlots(size, WAIT_MS);
  }

  get isCrowded(): boolean {
    return this.#slots.hasWaiters;
  }

  query<Row>(text: string, values?: readonly unknown[], use: Use = "other"): Promise<Row[]> {
    const work: Work<Row[]> = (sql) => sql.query<Row>(text, values);
    return this.#withConnection(use, text, (sql, begin) => (begin ? inTransaction(sql, begin, work) : work(sql)));
  }

  transaction<Result>(work: Work<Result>, use: Use = "other"): Promise<Result> {
    return this.#withConnection(use, "BEGIN", (tx, begin) => inTransaction(tx, begin ?? "BEGIN", work));
  }

  async #withConnection<Result>(use: Use, statement: string, work: Borrower<Result>): Promise<Result> {
    if (this.#closing) throw new TurnholdError("closed", "This PostgresDb was closed. Construct a new one.");
    const done = this.#slots.take(use, statement).then((release) => this.#borrow(work).finally(release));
    this.#busy.add(done);
    return done.finally(() => this.#busy.delete(done));
  }

  async #borrow<Result>(work: Borrower<Result>): Promise<Result> {
    const connection = this.#takeIdle(this.#idle.length - 1) ?? (await this.#connect());
    const { client, shared } = connection;
    let broken = false;
    const query = async <Row>(text: string, values?: readonly unknown[]): Promise<Row[]> => {
      if (broken) throw unavailable("its connection had broken");
      const statement = shared ? { text, values: values as unknown[] } : prepared(text, values);
      const { command, rows } = await client.query(statement).catch((cause: unknown) => {
        const error = classified(cause);
        broken ||= hasCode(error, "database_unavailable");
        throw error;
      });
      // Postgres answers the COMMIT of a failed transaction with this, and no error.
      if (text === "COMMIT" && command === "ROLLBACK") {
        throw new TurnholdError("internal_error", "A transaction was rolled back, since a statement in it had failed.");
      }
      return rows;
    };
    try {
      return await work({ query }, shared ? beginWithSettings(client, this.#schema) : undefined);
    } finally {
      if (broken || client.connection.stream.destroyed) this.#discard(connection);
      else this.#keep(connection);
    }
  }

  async #connect(): Promise<DbConnection> {
    const connection = await this.#endpoint.connect(this.#overrides);
    const { client, shared } = connection;
    client.on("error", () => this.#discard(connection));
    if (shared) return connection;
    try {
      await client.query(setForSession(client, this.#schema));
      return connection;
    } catch (error) {
      this.#discard(connection);
      throw unavailable(error);
    }
  }

  #keep(connection: DbConnection): void {
    const expire = (): void => {
      this.#forget(connection);
      void disconnect(connection.client);
    };
    connection.client.unref();
    this.#idle.push({ connection, expiry: setTimeout(expire, IDLE_MS).unref() });
  }

  #takeIdle(at: number): DbConnection | undefined {
    const [idle] = at < 0 ? [] : this.#idle.splice(at, 1);
    clearTimeout(idle?.expiry);
    idle?.connection.client.ref();
    return idle?.connection;
  }

  #forget(connection: DbConnection): void {
    this.#takeIdle(this.#idle.findIndex((idle) => idle.connection === connection));
  }

  #discard(connection: DbConnection): void {
    this.#forget(connection);
    connection.client.connection.stream.destroy();
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#busy).then(async () => {
      const connections = this.#idle.map(({ connection }) => connection);
      for (const connection of connections) this.#forget(connection);
      await Promise.all(connections.map(({ client }) => disconnect(client)));
    });
    return this.#closing;
  }
}
