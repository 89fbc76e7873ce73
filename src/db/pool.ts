import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { messageOf, systemCodeOf, TurnholdError } from "../protocol/errors.js";
import type { Sql, Transact } from "./sql.js";

// Sequence numbers, fences and sizes are bigint in Postgres and far below 2^53 here.
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

const statementNames = new Map<string, string>();

function statement(text: string, values?: readonly unknown[]): pg.QueryConfig {
  if (!values) return { text };
  const name = statementNames.get(text) ?? `turnhold_${statementNames.size}`;
  statementNames.set(text, name);
  return { name, text, values: values as unknown[] };
}

export function unavailable(error: unknown): TurnholdError {
  const message = `The database did not answer (${messageOf(error)}). Check that Postgres is up and the URL is right.`;
  return new TurnholdError("database_unavailable", message, { cause: error });
}

/** Tells a statement that Postgres refused from one whose fate is unknown, because the connection went. */
function classified(error: unknown): unknown {
  const refused = error instanceof pg.DatabaseError && !/^(08|57P|25P03)/.test(systemCodeOf(error) ?? "");
  return refused ? error : unavailable(error);
}

const GOODBYE_MS = 2_000;

/** Waits for connections to end, but not for a server that has gone silent. */
export async function unlessSilent(ending: Promise<void> | undefined): Promise<void> {
  const waiting = new AbortController();
  await Promise.race([ending, sleep(GOODBYE_MS, undefined, { signal: waiting.signal })]).finally(() => waiting.abort());
}

/** The connections to one schema. */
export class Pool implements Sql {
  readonly #pool: pg.Pool;
  readonly #busy = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(connection: pg.ClientConfig, schema: string, size: number) {
    this.#pool = new pg.Pool({
      ...connection,
      types,
      max: size,
      allowExitOnIdle: true,
      idleTimeoutMillis: 300_000,
      onConnect: async (client) => {
        // An error on a checked-out connection also rejects its query; unheard, it would end the process.
        client.on("error", () => {});
        // Without the timeout, a replica frozen inside a transaction would hold its row locks for ever.
        await client.query(
          `SET search_path = ${pg.escapeIdentifier(schema)};
           SET idle_in_transaction_session_timeout = '10s';
           SET default_transaction_isolation = 'read committed'`,
        );
      },
    });
    // The pool drops an idle connection that breaks, and opens another when one is needed.
    this.#pool.on("error", () => {});
  }

  query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#withConnection((sql) => sql.query<Row>(text, values));
  }

  readonly transaction: Transact = (work) =>
    this.#withConnection(async (tx) => {
      await tx.query("BEGIN");
      try {
        const result = await work(tx);
        await tx.query("COMMIT");
        return result;
      } catch (error) {
        await tx.query("ROLLBACK").catch(() => {});
        throw error;
      }
    });

  async #withConnection<Result>(use: (sql: Sql) => Promise<Result>): Promise<Result> {
    if (this.#closing) throw new TurnholdError("closed", "This PostgresDb was closed. Construct a new one.");
    const work = this.#borrow(use);
    this.#busy.add(work);
    return work.finally(() => this.#busy.delete(work));
  }

  async #connect(): Promise<pg.PoolClient> {
    try {
      // For a malformed URL this throws rather than rejects.
      return await this.#pool.connect();
    } catch (error) {
      throw unavailable(error);
    }
  }

  async #borrow<Result>(use: (sql: Sql) => Promise<Result>): Promise<Result> {
    const client = await this.#connect();
    let broken = false;
    const query = async <Row>(text: string, values?: readonly unknown[]): Promise<Row[]> => {
      if (broken) throw unavailable("its connection had broken");
      const { command, rows } = await client.query(statement(text, values)).catch((cause: unknown) => {
        const error = classified(cause);
        broken ||= error instanceof TurnholdError;
        throw error;
      });
      // Postgres answers the COMMIT of a failed transaction with this, and no error.
      if (text === "COMMIT" && command === "ROLLBACK") {
        throw new TurnholdError("internal_error", "A transaction was rolled back, since a statement in it had failed.");
      }
      return rows;
    };
    try {
      return await use({ query });
    } finally {
      client.release(broken);
    }
  }

  close(): Promise<void> {
    // Once it is ending, pg never answers those who are still waiting for a connection.
    this.#closing ??= Promise.allSettled(this.#busy).then(() => unlessSilent(this.#pool.end()));
    return this.#closing;
  }
}
