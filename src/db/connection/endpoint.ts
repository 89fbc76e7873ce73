import type pg from "pg";
import { type Client, connect, disconnect } from "./connect.js";
import { sharesSessions } from "./pooler.js";

export interface DbConnection {
  client: Client;
  /** Its session is a transaction pooler's, so whatever outlasts a transaction would reach the pooler's other clients. */
  shared: boolean;
}

/** Where connections are opened: Postgres itself, or a pooler in front of it. */
export class DbEndpoint {
  readonly #settings: pg.ClientConfig;
  #open = 0;
  #shared: Promise<boolean> | undefined;

  constructor(settings: pg.ClientConfig) {
    this.#settings = settings;
  }

  async connect(overrides?: pg.ClientConfig): Promise<DbConnection> {
    const client = await connect({ ...this.#settings, ...overrides });
    this.#open++;
    client.once("end", () => {
      // A pooler that was restarted may have come back in another mode.
      if (--this.#open === 0) this.#shared = undefined;
    });
    try {
      this.#shared ??= sharesSessions(client, () => connect(this.#settings));
      return { client, shared: await this.#shared };
    } catch (error) {
      this.#shared = undefined;
      await disconnect(client);
      throw error;
    }
  }
}
