import type { Sql } from "../db/sql.js";

/** A row of `history`: what a model agent and its model said in one completed run. The body is the agent's own. */
interface StoredExchange {
  runId: string;
  seq: number;
  size: number;
  body: unknown;
}

// The sizes choose the rows, so that no body is read but those that fit and the first that does not.
const PAGE = `
SELECT run_id AS "runId", seq, size, body FROM (
  SELECT r.id, r.seq, sum(h.size) OVER (ORDER BY r.seq DESC) - h.size AS newer
  FROM runs r JOIN history h ON h.run_id = r.id
  WHERE r.session_id = $1 AND r.seq < $2 AND NOT r.rewound ORDER BY r.seq DESC LIMIT $3
) latest JOIN history ON run_id = latest.id WHERE newer <= $4 ORDER BY seq DESC`;

/** The newest first, of the runs before a sequence number. */
export function readExchanges(
  sql: Sql,
  sessionId: string,
  { before, runs, bytes }: { before: number; runs: number; bytes: number },
): Promise<StoredExchange[]> {
  return sql.query<StoredExchange>(PAGE, [sessionId, before, runs, bytes]);
}

export async function storeExchange(tx: Sql, runId: string, body: string): Promise<void> {
  await tx.query("INSERT INTO history (run_id, body) VALUES ($1, $2)", [runId, body]);
}
