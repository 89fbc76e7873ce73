import type { Sql } from "../db/sql.js";
import { CheckpointStore } from "./store.js";

export const POSTGRES = "postgres";

/** What one statement reads, so that an abort is noticed. */
const READ_BYTES = 16 << 20;

const ROW_BYTES = 48 << 10;

// Bytes come back as hex. In short rows they are decoded as they arrive, and V8 frees the text without a full collection.
const READ = `
SELECT substring(bytes FROM at + 1 FOR least(${ROW_BYTES}, $3::integer - at)) AS piece
FROM pack_bytes, generate_series($2::integer, greatest($2::integer, $3::integer - 1), ${ROW_BYTES}) at WHERE key = $1`;

// Left to itself, the kernel gathers gigabytes of these pages and writes them at once, and every commit waits for that.
const WRITE = `
INSERT INTO pack_bytes (key, bytes) SELECT $1, $2 FROM set_config('backend_flush_after', '1MB', true)`;

/** The default store: a table in turnhold's own schema. */
export class PostgresStore extends CheckpointStore {
  readonly location = POSTGRES;
  override readonly shared = true;
  readonly #sql: Sql;

  constructor(sql: Sql) {
    super();
    this.#sql = sql;
  }

  async put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#sql.query(WRITE, [key, bytes]);
  }

  async get(key: string, range: { start: number; length: number }, signal: AbortSignal): Promise<Buffer | undefined> {
    const pieces: Buffer[] = [];
    for (let done = 0; done === 0 || done < range.length; done += READ_BYTES) {
      signal.throwIfAborted();
      const span = [range.start + done, range.start + Math.min(done + READ_BYTES, range.length)];
      const rows = await this.#sql.query<{ piece: Buffer }>(READ, [key, ...span]);
      if (rows.length === 0) return undefined;
      for (const { piece } of rows) pieces.push(piece);
    }
    return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
  }

  async delete(key: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#sql.query("DELETE FROM pack_bytes WHERE key = $1", [key]);
  }
}
