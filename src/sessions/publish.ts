import type { Checkpoint, CheckpointKind, SegmentHold, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { FORMAT_VERSION } from "../checkpoint/format/object.js";
import type { StagedOutputs } from "../checkpoint/output-holds.js";
import { POSTGRES } from "../checkpoint/postgres-store.js";
import { systemCodeOf, TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import { type DraftConflicts, storeConflicts } from "./drafts.js";
import { RUN_KINDS } from "./timeline.js";

// One statement, since every warm turn waits for it. All its parts see the rows as they were before it.
// What it was built on must still be kept: that is what stops a collector from dropping the objects that are taken over from it.
const PUBLISH = `
WITH checkpoint AS (
  INSERT INTO checkpoints (id, session_id, run_id, family, format, root, conversation, bytes, entries, kind, parent_id, base_id, services)
  SELECT $1, $2, $3, $4, ${FORMAT_VERSION}, $5, $6, $7, $8, $22, latest.id, coalesce($32, latest.base_id), $33
  FROM sessions LEFT JOIN checkpoints latest ON latest.id = sessions.checkpoint_id
  WHERE sessions.id = $2
    AND ($9::uuid IS NULL OR EXISTS (SELECT FROM checkpoints WHERE id = $9 AND session_id = $2 FOR KEY SHARE))
  RETURNING id, parent_id, base_id, kind NOT IN ('base', 'savepoint') AS recovers
), held AS (
  INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
  SELECT checkpoint.id, hold.* FROM checkpoint, unnest($10::integer[], $11::uuid[], $12::bytea[], $13::bigint[]) hold
), ranked AS (
  SELECT old.id, kind, old.parent_id, (kind = $22)::integer + row_number() OVER (
    PARTITION BY kind ORDER BY old.id IS NOT DISTINCT FROM checkpoint.parent_id DESC, seq DESC
  ) > $14::bigint AND (kind <> 'turn' OR kind = $22) AS surplus
  FROM checkpoints old, checkpoint WHERE session_id = $2 AND kind IN ${RUN_KINDS} AND recovers
), retention AS (
  DELETE FROM checkpoints WHERE id = ANY (ARRAY(
    SELECT id FROM ranked old WHERE surplus
      AND NOT EXISTS (SELECT FROM ranked WHERE parent_id = old.id AND NOT surplus
        AND kind <> old.kind AND (kind = 'turn' OR old.kind = 'edit'))
    EXCEPT SELECT parent_id FROM checkpoint WHERE $23
    EXCEPT SELECT parent_id FROM checkpoints draft WHERE session_id = $2 AND kind = 'draft'
      AND (id = ANY ($34::uuid[]) OR EXISTS (SELECT FROM draft_edits WHERE draft_id = draft.id))
    EXCEPT SELECT unnest(ARRAY[from_id, to_id]) FROM commit_calls call JOIN commits ON id = commit_id WHERE call.session_id = $2
  ) || ARRAY(
    SELECT old.id FROM checkpoints old, checkpoint WHERE session_id = $2 AND kind = $22 AND NOT recovers
      AND (kind = 'savepoint' OR old.base_id IS NULL AND checkpoint.base_id IS NULL)
  ))
), commit AS (
  INSERT INTO commits (id, session_id, run_id, kind, from_id, to_id)
  SELECT id, $2, $3, $22, parent_id, id FROM checkpoint WHERE recovers RETURNING id
), call AS (
  INSERT INTO commit_calls (commit_id, session_id) SELECT id, $2 FROM commit WHERE $23
), output AS (
  INSERT INTO outputs (run_id, path, media_type, size, entry, position)
  SELECT $3, file.* FROM checkpoint, unnest($24::text[], $25::text[], $26::bigint[], $27::bytea[]) WITH ORDINALITY file
), output_held AS (
  INSERT INTO output_segments (run_id, family, position, segment_id, used, used_bytes)
  SELECT $3, $4, hold.* FROM checkpoint, unnest($28::integer[], $29::uuid[], $30::bytea[], $31::bigint[]) hold
), pack AS (
  INSERT INTO packs (id, family, store, size, object_bytes, state, written)
  SELECT $15, $4, '${POSTGRES}', length($16::bytea), $17, 'live', true FROM checkpoint WHERE $15::uuid IS NOT NULL
  RETURNING id
), bytes AS (
  INSERT INTO pack_bytes (key, bytes) SELECT $18, $16 FROM pack
), segment AS (
  INSERT INTO segments (id, pack_id, start, index) SELECT $19, id, $20, $21 FROM pack
), review AS (
  INSERT INTO pack_reviews (family, store) SELECT $4, '${POSTGRES}' FROM pack
)
UPDATE sessions SET checkpoint_id = CASE WHEN recovers THEN checkpoint.id ELSE checkpoint_id END,
  announces = CASE WHEN recovers THEN $23 ELSE announces END
FROM checkpoint WHERE sessions.id = $2 RETURNING 1`;

const FOREIGN_KEY_VIOLATION = "23503";

/** A capture, and what is committed along with it. */
export interface Publication {
  checkpoints: Checkpoints;
  staged: StagedCheckpoint;
  kind: CheckpointKind;
  /** The session's base from this checkpoint on. Without one it keeps that of the recovery point. */
  base?: StagedCheckpoint | undefined;
  outputs?: StagedOutputs | undefined;
  /** The agent has an `onCommitted` hook. */
  announce?: boolean | undefined;
  /** For an edit or a command: how it stands with each draft that only such checkpoints have followed. */
  drafts?: DraftConflicts[] | undefined;
  /** For a draft that is taken up: the recovery point whose edits it holds. */
  follows?: string | null;
}

const columnsOf = (holds: readonly SegmentHold[]): unknown[][] =>
  (["position", "segmentId", "used", "usedBytes"] as const).map((field) => holds.map((hold) => hold[field]));

/**
 * Makes a staged checkpoint the recovery point, and keeps `keep` of each of the run kinds: it, its parent, then the
 * newest. For their diffs, one of another kind that a kept turn began from stays too, and so does an edit that a kept
 * one of another kind began from. The parent of a draft that edits have followed stays for its merge. A first base or a
 * savepoint replaces its like. `tx` holds the session's lock, and the result is good once it commits.
 */
export async function publishCheckpoint(tx: Sql, publication: Publication): Promise<Checkpoint> {
  const { checkpoints, staged, base, drafts, follows } = publication;
  if (follows !== undefined) await requireRecoveryPoint(tx, staged.writer.sessionId, follows);
  // First, since the checkpoint's retention may drop what both were built on.
  if (base) await insertCheckpoint(tx, { checkpoints, staged: base, kind: "base", base });
  const checkpoint = await insertCheckpoint(tx, publication);
  for (const draft of drafts ?? []) await storeConflicts(tx, checkpoint.id, draft);
  return checkpoint;
}

/** An edit is committed beside the queue, so it may come while a draft is being taken up. The next attempt has it. */
export async function requireRecoveryPoint(tx: Sql, sessionId: string, checkpointId: string | null): Promise<void> {
  const text = "SELECT FROM sessions WHERE id = $1 AND checkpoint_id IS NOT DISTINCT FROM $2::uuid";
  if ((await tx.query(text, [sessionId, checkpointId])).length === 0) throw outdated(sessionId);
}

function outdated(sessionId: string): TurnholdError {
  return new TurnholdError(
    "lease_lost",
    `Session "${sessionId}" has moved on, and what this turn built on is no longer kept. Run the turn again.`,
  );
}

async function insertCheckpoint(tx: Sql, publication: Publication): Promise<Checkpoint> {
  const { checkpoints, staged, kind, base, outputs = { files: [], holds: [] }, announce = false } = publication;
  const { drafts } = publication;
  const { stores, keep } = checkpoints;
  const { checkpoint, writer, inlinePack, baseId } = staged;
  const segment = inlinePack?.segments[0];
  const values = [
    [checkpoint.id, writer.sessionId, writer.runId, checkpoint.family, Buffer.from(checkpoint.root, "latin1")],
    [checkpoint.conversation && JSON.stringify(checkpoint.conversation), checkpoint.bytes, checkpoint.entries, baseId],
    columnsOf(checkpoint.holds),
    [keep, inlinePack?.id, inlinePack?.bytes, inlinePack?.objectBytes, inlinePack && stores.keyOf(inlinePack.id)],
    [segment?.id, segment?.start, segment?.index, kind, announce],
    (["path", "mediaType", "sizeBytes", "entry"] as const).map((field) => outputs.files.map((file) => file[field])),
    columnsOf(outputs.holds),
    [base?.id, checkpoint.services && JSON.stringify(checkpoint.services), drafts?.map(({ draftId }) => draftId)],
  ];
  const moved = await tx.query(PUBLISH, values.flat()).catch((error: unknown) => {
    if (systemCodeOf(error) !== FOREIGN_KEY_VIOLATION) throw error;
    return [];
  });
  if (moved.length > 0) return checkpoint;
  throw outdated(writer.sessionId);
}
