import type { jobQuerySchema } from "../wire/queue.js";
import { path, type ServerConnection } from "./connection.js";
import type { CallOptions, Fields, Page, QueueStats, WireJob } from "./types.js";

/** The operator's view. A job's id is its run's. */
export class QueueClient {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  list(query: Fields<typeof jobQuerySchema> = {}, options: CallOptions = {}): Promise<Page<WireJob>> {
    return this.#connection.json({ ...options, path: "/queue/jobs", query });
  }

  async get(id: string, options: CallOptions = {}): Promise<WireJob> {
    return this.#connection.json({ ...options, path: path`/queue/jobs/${id}` });
  }

  stats(options: CallOptions = {}): Promise<QueueStats> {
    return this.#connection.json({ ...options, path: "/queue/stats" });
  }

  /** Cancels any run, even a member's, or one whose component the server does not serve. */
  async cancel(id: string, options: CallOptions = {}): Promise<WireJob> {
    return this.#connection.json({ ...options, method: "POST", path: path`/queue/jobs/${id}/cancel` });
  }

  /** Repeats a failed or cancelled run as a new one. Asking again gives the same new run. */
  async requeue(id: string, query: { force?: boolean } = {}, options: CallOptions = {}): Promise<WireJob> {
    const target = path`/queue/jobs/${id}/requeue`;
    return this.#connection.json({ ...options, method: "POST", path: target, query });
  }
}
