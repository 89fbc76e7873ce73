import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { PORT, PostgresServer, SOCKET, SUPERUSER } from "../../src/db/embedded/server.js";
import { runAsync, runBlocking } from "../../src/db/embedded/waiting.js";

export const urlOf = (socketDir: string, name: string): string =>
  `postgres://${SUPERUSER}@localhost:${PORT}/postgres?host=${encodeURIComponent(socketDir)}&application_name=${name}`;

/** A cluster of the campaign's own, since it gets restarted. It syncs to disk as any other does. */
export class Postgres {
  readonly socket: string;
  readonly url: string;
  readonly #server: PostgresServer;
  readonly #pool: pg.Pool;
  readonly #stopAtExit = (): void => runBlocking(this.#server.stop());

  constructor(dir: string) {
    mkdirSync(dir);
    this.#server = new PostgresServer(dir);
    this.socket = join(this.#server.dataDir, SOCKET);
    this.url = urlOf(this.#server.dataDir, "campaign");
    this.#pool = new pg.Pool({ connectionString: this.url, max: 3 }).on("error", () => {});
    process.once("exit", this.#stopAtExit);
  }

  start(): Promise<void> {
    return this.#server.ensureRunning({ connectionString: this.url });
  }

  /** A crash skips the shutdown checkpoint, so the next start has to replay the log. */
  async stop({ crash = false } = {}): Promise<void> {
    if (crash) {
      process.kill(Number.parseInt(readFileSync(join(this.#server.dataDir, "postmaster.pid"), "utf8"), 10), "SIGQUIT");
    }
    await runAsync(this.#server.stop());
  }

  async query<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    return (await this.#pool.query(text, values)).rows;
  }

  async close(): Promise<void> {
    await this.#pool.end();
    await this.stop();
    process.off("exit", this.#stopAtExit);
  }
}
