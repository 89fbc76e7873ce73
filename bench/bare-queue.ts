import pg from "pg";

const CONCURRENCY = 32;

/**
 * The least that a Postgres queue can be: one statement each to submit, to claim with SKIP LOCKED and to finish, and
 * NOTIFY to wake. It has no sessions, order, leases, events or limits.
 */
export class BareQueue {
  /** Called when a job has been claimed, and when it has finished. */
  onClaimed = (): void => {};
  onFinished = (): void => {};
  readonly #pool: pg.Pool;
  readonly #listener: pg.Client;
  #running = 0;
  #woken = false;
  #claiming = false;

  constructor(connectionString: string) {
    this.#pool = new pg.Pool({ connectionString, max: 10 });
    this.#listener = new pg.Client({ connectionString });
  }

  async start(): Promise<void> {
    await this.#listener.on("notification", () => void this.#wake()).connect();
    await this.#listener.query(`
      CREATE TABLE bare_jobs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, state text NOT NULL DEFAULT 'queued');
      CREATE INDEX ON bare_jobs (id) WHERE state = 'queued';
      LISTEN bare_jobs`);
  }

  async submit(): Promise<void> {
    await this.#pool.query({
      name: "submit",
      text: "INSERT INTO bare_jobs DEFAULT VALUES RETURNING pg_notify('bare_jobs', '')",
    });
  }

  async close(): Promise<void> {
    await this.#listener.end();
    await this.#pool.end();
  }

  async #wake(): Promise<void> {
    this.#woken = true;
    if (this.#claiming) return;
    this.#claiming = true;
    while (this.#woken && this.#running < CONCURRENCY) {
      const free = CONCURRENCY - this.#running;
      this.#woken = false;
      const { rows } = await this.#pool.query<{ id: string }>({
        name: "claim",
        text: `UPDATE bare_jobs SET state = 'running' WHERE id IN (
          SELECT id FROM bare_jobs WHERE state = 'queued' ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED) RETURNING id`,
        values: [free],
      });
      this.#woken ||= rows.length === free;
      for (const { id } of rows) void this.#run(id);
    }
    this.#claiming = false;
  }

  async #run(id: string): Promise<void> {
    this.#running++;
    this.onClaimed();
    await this.#pool.query({ name: "finish", text: "UPDATE bare_jobs SET state = 'done' WHERE id = $1", values: [id] });
    this.#running--;
    this.onFinished();
    if (this.#woken) void this.#wake();
  }
}
