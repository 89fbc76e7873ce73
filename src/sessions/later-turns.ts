import type { Sql } from "../db/sql.js";

/** A committed turn, with the checkpoints on either side of it where they are still kept. */
export interface LaterTurn {
  runId: string;
  fromId: string | null;
  toId: string | null;
}

const TURNS = "FROM commits c JOIN runs r ON r.id = c.run_id WHERE c.session_id = $1 AND c.kind = 'turn'";

/** The place in its session of the last turn that has committed, or 0. */
export async function lastTurnSeq(sql: Sql, sessionId: string): Promise<number> {
  const [row] = await sql.query<{ seq: number }>(`SELECT max(r.seq)::float AS seq ${TURNS}`, [sessionId]);
  return row?.seq ?? 0;
}

/** The turns after that place which no rewind has undone, the newest first. */
export function turnsAfter(sql: Sql, sessionId: string, seq: number): Promise<LaterTurn[]> {
  return sql.query<LaterTurn>(
    `SELECT r.id AS "runId", (SELECT id FROM checkpoints WHERE id = c.from_id) AS "fromId",
       (SELECT id FROM checkpoints WHERE id = c.to_id) AS "toId"
     ${TURNS} AND r.seq > $2 AND NOT r.rewound ORDER BY r.seq DESC`,
    [sessionId, seq],
  );
}
