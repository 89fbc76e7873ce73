import type { Socket } from "node:net";
import pg from "pg";
import { hasCode, systemCodeOf, TurnholdError, warn } from "../core/errors.js";
import { type Client, disconnect } from "./connection/connect.js";
import type { DbEndpoint } from "./connection/endpoint.js";
import { cannotConnect, unavailable } from "./connection/failure.js";
import { setForSession } from "./connection/settings.js";
import type { Sql } from "./sql.js";

/** Gets each notice's payload, or `undefined` after a reconnection, when any notice may have been missed. */
export type NoticeHandler = (payload: string | undefined) => void;

const RECONNECT_DELAY_MS = 250;
const LOOPBACK = "127.0.0.1";
const READ_ONLY = "25006";

/**
 * A replica's one standing connection. It hears the schema's notices, holds an advisory lock that tells other
 * replicas that this one is alive, and renews its leases. It never keeps the process from exiting.
 */
export class NoticeListener implements Sql {
  /** This end of its latest connection, or loopback for a Unix socket. */
  localAddress = LOOPBACK;
  readonly #endpoint: DbEndpoint;
  readonly #schema: string;
  readonly #replicaId: string;
  readonly #ifShared: string;
  readonly #handlers = new Set<NoticeHandler>();
  /** By statement: the keys that have been gathered for it, while it waits to be sent. */
  readonly #gathering = new Map<string, { keys: Set<string>; rows: Promise<unknown[]> }>();
  #client: Client | undefined;
  #lastQuery: Promise<unknown> = Promise.resolve();
  #closed = false;

  /** `ifShared` is the message with which a transaction pooler is refused, before anything is set through it. */
  constructor(endpoint: DbEndpoint, schema: string, replicaId: string, ifShared: string) {
    this.#endpoint = endpoint;
    this.#schema = schema;
    this.#replicaId = replicaId;
    this.#ifShared = ifShared;
  }

  /** Call it once. From then on it connects again by itself. */
  async connect(): Promise<void> {
    const { client, shared } = await this.#endpoint.connect();
    client.on("notification", ({ payload }) => this.#dispatch(payload ?? ""));
    try {
      if (shared) throw new TurnholdError("invalid_settings", this.#ifShared);
      const channel = pg.escapeIdentifier(this.#schema);
      // With synchronous commits, renewals and notices would wait for the disk, behind any large write.
      await client.query(`${setForSession(client, this.#schema)}; SET synchronous_commit = off; LISTEN ${channel}`);
      await client.query("SELECT pg_advisory_lock(hashtextextended($1, 0))", [this.#replicaId]);
    } catch (error) {
      await disconnect(client);
      if (systemCodeOf(error) !== READ_ONLY) throw shared ? error : unavailable(error);
      throw cannotConnect("The database is a read-only standby. Give the primary's URL.", error);
    }
    if (this.#closed) return disconnect(client);
    this.#client = client;
    this.localAddress = (client.connection.stream as Socket).localAddress ?? LOOPBACK;
    client.once("end", () => this.#reconnect());
    client.unref();
  }

  /** One at a time, so only for a statement that waits for no lock. What it writes may be lost if Postgres crashes. */
  query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#inTurn(() => this.#send<Row>(text, values));
  }

  /** The same for a statement whose `$1` is a list of keys. Callers share it until it is sent, and each gets all rows. */
  gather<Row>(text: string, key: string): Promise<Row[]> {
    let gathering = this.#gathering.get(text);
    if (!gathering) {
      const keys = new Set<string>();
      const rows = this.#inTurn(() => {
        this.#gathering.delete(text);
        return this.#send(text, [[...keys]]);
      });
      gathering = { keys, rows };
      this.#gathering.set(text, gathering);
    }
    gathering.keys.add(key);
    return gathering.rows as Promise<Row[]>;
  }

  #inTurn<Row>(send: () => Promise<Row[]>): Promise<Row[]> {
    const result = this.#lastQuery.then(send, send);
    this.#lastQuery = result;
    return result;
  }

  async #send<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    const client = this.#client;
    if (!client) throw unavailable("its standing connection is being opened again");
    try {
      return (await client.query(text, values as unknown[])).rows;
    } catch (error) {
      // A connection that has gone silent brings no notices either.
      if (!(error instanceof pg.DatabaseError)) client.connection.stream.destroy();
      throw error;
    }
  }

  subscribe(handler: NoticeHandler): () => void {
    this.#handlers.add(handler);
    return () => this.#handlers.delete(handler);
  }

  #dispatch(payload: string | undefined): void {
    for (const handler of this.#handlers) handler(payload);
  }

  #reconnect(warned = false): void {
    this.#client = undefined;
    setTimeout(() => {
      if (this.#closed) return;
      this.connect().then(
        () => this.#dispatch(undefined),
        (error: unknown) => {
          // Callers hear of an outage from their own requests, but not of this.
          const refused = hasCode(error, "invalid_settings");
          if (refused && !warned) warn("Could not listen for notices", error);
          this.#reconnect(warned || refused);
        },
      );
    }, RECONNECT_DELAY_MS).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#client) await disconnect(this.#client);
  }
}
