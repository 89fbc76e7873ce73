import { randomUUID } from "node:crypto";
import { draftNotFound, sessionMovedOn } from "../core/draft.js";
import { asUuid } from "../core/ids.js";
import type { Draft } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { RunPlace } from "../queue/records.js";

/** The checkpoint of a run's draft. Refuses one that the session could not go on from. */
export async function requireCurrentDraft(sql: Sql, sessionId: string, runId: string): Promise<string> {
  const [row] = await sql.query<{ draft: Draft | null }>(
    "SELECT draft_of(id) AS draft FROM runs WHERE id = $2 AND session_id = $1",
    [sessionId, asUuid(runId)],
  );
  if (!row?.draft) throw draftNotFound({ sessionId, runId });
  if (!row.draft.canContinue) throw sessionMovedOn({ sessionId, runId });
  return row.draft.checkpointId;
}

const COPY = `
WITH copy AS (
  INSERT INTO checkpoints (id, session_id, run_id, kind, parent_id, base_id, family, format, root, conversation, services, bytes, entries)
  SELECT $2, session_id, $3, 'savepoint', parent_id, base_id, family, format, root, conversation, services, bytes, entries
  FROM checkpoints WHERE id = $1 RETURNING id
)
INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
SELECT copy.id, position, segment_id, used, used_bytes FROM checkpoint_segments, copy WHERE checkpoint_id = $1`;

/** Gives a retry the draft as a savepoint of its own, which outlasts the draft. `tx` holds the session's lock. */
export async function copyDraft(tx: Sql, { sessionId, runId }: RunPlace, draftOf: string): Promise<string> {
  const id = randomUUID();
  await tx.query(COPY, [await requireCurrentDraft(tx, sessionId, draftOf), id, runId]);
  return id;
}

// With the session locked, so that no fork, keep or retry is left with half of it.
const deleting = (which: string, lock: string): string => `
WITH locked AS (
  SELECT id FROM sessions WHERE id IN (SELECT session_id FROM checkpoints WHERE kind = 'draft' AND ${which}) ${lock}
)
DELETE FROM checkpoints WHERE kind = 'draft' AND ${which} AND session_id IN (SELECT id FROM locked) RETURNING id`;
const DISCARD = deleting("session_id = $1 AND run_id = $2", "FOR NO KEY UPDATE");
const EXPIRE = deleting("expires_at <= now()", "LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED");

export async function discardDraft(sql: Sql, sessionId: string, runId: string): Promise<void> {
  if ((await sql.query(DISCARD, [sessionId, asUuid(runId)])).length === 0) throw draftNotFound({ sessionId, runId });
}

export async function expireDrafts(sql: Sql): Promise<void> {
  await sql.query(EXPIRE);
}
