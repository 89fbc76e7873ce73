import { derivedId } from "../core/derived-id.js";
import type { ToolOutcome } from "../core/turn.js";
import type { Sql } from "../db/sql.js";

/** A call that may have had an effect outside its computer, and whose result no savepoint holds. */
export interface OutsideCall {
  id: string;
  name: string;
  /** Its arguments as the model is to be reminded of them, cut if they are long. */
  input: string;
  /** Of a host tool's call: a digest of its name and arguments and, once it has ended, what it gave. */
  digest?: string;
  outcome?: ToolOutcome;
}

const STORE = `
INSERT INTO outside_calls (run_id, key, body) SELECT $1, key, body::json FROM unnest($2::uuid[], $3::text[]) call (key, body)
ON CONFLICT (run_id, key) DO UPDATE SET body = excluded.body`;

const keyOf = (id: string): string => derivedId(id);

export async function storeOutsideCalls(tx: Sql, runId: string, calls: OutsideCall[]): Promise<void> {
  await tx.query(STORE, [runId, calls.map(({ id }) => keyOf(id)), calls.map((call) => JSON.stringify(call))]);
}

/** The oldest first. */
export async function readOutsideCalls(sql: Sql, runId: string): Promise<OutsideCall[]> {
  const text = "SELECT body FROM outside_calls WHERE run_id = $1 ORDER BY position";
  return (await sql.query<{ body: OutsideCall }>(text, [runId])).map(({ body }) => body);
}

/** Those with these ids, or all. */
export async function forgetOutsideCalls(tx: Sql, runId: string, ids?: string[]): Promise<void> {
  const text = "DELETE FROM outside_calls WHERE run_id = $1 AND ($2::uuid[] IS NULL OR key = ANY($2))";
  await tx.query(text, [runId, ids?.map(keyOf)]);
}
