import type { UploadOperation } from "../core/workspace.js";
import type { Sql } from "../db/sql.js";

/** Tells what an upload's sender could have seen from what was committed while the upload was on its way. */

export type Seen = Pick<UploadOperation, "seenSeq" | "seenId">;

// These commit in the order of their numbers. An edit need not.
const IN_ORDER = "('turn', 'sync', 'exec')";

const SEEN = `
SELECT (SELECT checkpoint_id FROM sessions WHERE id = $1) AS "seenId", coalesce(max(r.seq), 0)::float AS "seenSeq"
FROM commits c JOIN runs r ON r.id = c.run_id WHERE c.session_id = $1 AND c.kind IN ${IN_ORDER}`;

export async function seenNow(sql: Sql, sessionId: string): Promise<Seen> {
  return (await sql.query<Seen>(SEEN, [sessionId]))[0] as Seen;
}

/** A run that wrote files, with the checkpoints on either side of it where they are still kept. */
export interface UnseenRun {
  runId: string;
  fromId: string | null;
  toId: string | null;
}

// Back from the recovery point. After a rewind the walk may miss the one that was seen, and ends at a run that was.
const UNSEEN = `
WITH RECURSIVE unseen AS (
  SELECT NULL::uuid AS id, NULL::uuid AS run_id, NULL AS kind, checkpoint_id AS from_id, 0 AS distance FROM sessions WHERE id = $1
  UNION ALL SELECT c.id, c.run_id, c.kind, c.from_id, distance + 1 FROM unseen JOIN commits c ON c.id = unseen.from_id
  WHERE c.id IS DISTINCT FROM $3 AND NOT (c.kind IN ${IN_ORDER} AND (SELECT seq FROM runs WHERE id = c.run_id) <= $2)
)
SELECT run_id AS "runId", (SELECT id FROM checkpoints WHERE id = from_id) AS "fromId",
  (SELECT id FROM checkpoints WHERE id = unseen.id) AS "toId"
FROM unseen WHERE kind IN ${IN_ORDER} OR kind = 'edit' ORDER BY distance`;

/** The turns, syncs, commands and edits since then which no rewind has undone, the newest first. */
export async function runsSince(sql: Sql, sessionId: string, { seenSeq, seenId }: Seen): Promise<UnseenRun[]> {
  return seenSeq === undefined ? [] : sql.query<UnseenRun>(UNSEEN, [sessionId, seenSeq, seenId]);
}
