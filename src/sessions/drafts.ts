import { randomUUID } from "node:crypto";
import { draftNotFound, sessionMovedOn } from "../core/draft.js";
import { asUuid } from "../core/ids.js";
import type { Draft } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { RunPlace } from "../queue/records.js";

export interface StoredDraft {
  draftId: string;
  /** The recovery point that its run began from. */
  parentId: string | null;
}

export interface CurrentDraft extends StoredDraft {
  runId: string;
  /** The session's recovery point: the parent, or the last of the edits since. */
  latestId: string | null;
}

const CURRENT = `
SELECT draft_of(run_id) AS draft, run_id AS "runId", c.id AS "draftId", c.parent_id AS "parentId", s.checkpoint_id AS "latestId"
FROM checkpoints c JOIN sessions s ON s.id = c.session_id WHERE s.id = $1 AND run_id = $2 AND kind = 'draft'`;

/** Refuses a draft that the session could not go on from. */
export async function requireCurrentDraft(sql: Sql, sessionId: string, runId: string): Promise<CurrentDraft> {
  const [row] = await sql.query<CurrentDraft & { draft: Draft }>(CURRENT, [sessionId, asUuid(runId)]);
  if (!row) throw draftNotFound({ sessionId, runId });
  if (!row.draft.canContinue) throw sessionMovedOn({ sessionId, runId }, row.draft.conflicts);
  return row;
}

// Also those with conflicts, since the next edit may undo them.
const FOLLOWED_BY_EDITS = `
SELECT c.id AS "draftId", c.parent_id AS "parentId" FROM checkpoints c JOIN sessions s ON s.id = c.session_id
WHERE s.id = $1 AND kind = 'draft' AND (c.parent_id IS NOT DISTINCT FROM s.checkpoint_id
  OR EXISTS (SELECT FROM draft_edits WHERE draft_id = c.id AND checkpoint_id = s.checkpoint_id))`;

/** The drafts from whose parents nothing but edits and commands lead to the recovery point. */
export function draftsBesideEdits(sql: Sql, sessionId: string): Promise<StoredDraft[]> {
  return sql.query<StoredDraft>(FOLLOWED_BY_EDITS, [sessionId]);
}

export interface DraftConflicts {
  draftId: string;
  paths: string[];
}

/** `tx` holds the session's lock. The draft may have been discarded since it was compared. */
export async function storeConflicts(tx: Sql, checkpointId: string, { draftId, paths }: DraftConflicts): Promise<void> {
  const text =
    "INSERT INTO draft_edits (draft_id, checkpoint_id, conflicts) SELECT id, $2, $3 FROM checkpoints WHERE id = $1";
  await tx.query(text, [draftId, checkpointId, paths]);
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
  const { draftId } = await requireCurrentDraft(tx, sessionId, draftOf);
  await tx.query(COPY, [draftId, id, runId]);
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
