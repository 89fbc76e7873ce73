import type { Sql } from "../db/sql.js";
import { CheckpointStore } from "./store.js";

export const POSTGRES = "postgres";

/** Bytes come back as hex and are decoded in one go, so a large read would stall the event loop. */
const READ_BYTES = 2 << 20;

/** The default store: a table in turnhold's own schema. */
export class PostgresStore extends CheckpointStore {
  readonly location = POSTGRES;
  readonly shared = true;
  readonly #sql: Sql;

  constructor(sql: Sql) {
    super();
    this.#sql = sql;
  }

  async put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#sql.query("INSERT INTO pack_bytes (key, bytes) VALUES ($1, $2)", [key, bytes]);
  }

  async get(key: string, range: { start: number; length: number }, signal: AbortSignal): Promise<Buffer | undefined> {
    const pieces: Buffer[] = [];
    for (let done = 0; done === 0 || done < range.length; done += READ_BYTES) {
      signal.throwIfAborted();
      const [row] = await this.#sql.query<{ piece: Buffer }>(
        "SELECT substring(bytes FROM $2::integer + 1 FOR $3::integer) AS piece FROM pack_bytes WHERE key = $1",
        [key, range.start + done, Math.min(READ_BYTES, range.length - done)],
      );
      if (!row) return undefined;
      pieces.push(row.piece);
    }
    return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
  }

  async delete(key: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#sql.query("DELETE FROM pack_bytes WHERE key = $1", [key]);
  }
}
