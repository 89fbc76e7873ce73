import type { Sql } from "../db/sql.js";
import { FORMAT_VERSION } from "../protocol/checkpoint/object.js";
import { systemCodeOf, TurnholdError } from "../protocol/errors.js";
import type { CheckpointKind, StagedCheckpoint } from "./checkpoint.js";
import type { PackStores } from "./pack-stores.js";
import { POSTGRES } from "./postgres-store.js";

// One statement, since every warm turn waits for it. All its parts see the rows as they were before it.
// The base must still be kept: that is what stops a collector from dropping the objects that are taken over from it.
const PUBLISH = `
WITH checkpoint AS (
  INSERT INTO checkpoints (id, session_id, run_id, family, format, root, conversation, bytes, entries, kind, parent_id)
  SELECT $1, $2, $3, $4, ${FORMAT_VERSION}, $5, $6, $7, $8, $22, (SELECT checkpoint_id FROM sessions WHERE id = $2)
  WHERE $9::uuid IS NULL OR EXISTS (SELECT FROM checkpoints WHERE id = $9 AND session_id = $2 FOR KEY SHARE)
  RETURNING id, kind NOT IN ('base', 'pause') AS recovers
), holds AS (
  INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
  SELECT checkpoint.id, hold.* FROM checkpoint, unnest($10::integer[], $11::uuid[], $12::bytea[], $13::bigint[]) hold
), retention AS (
  DELETE FROM checkpoints WHERE id = ANY (ARRAY(
    SELECT id FROM checkpoints WHERE session_id = $2 AND kind NOT IN ('base', 'pause') AND (SELECT recovers FROM checkpoint)
    ORDER BY seq DESC OFFSET $14::bigint - 1
  ) || ARRAY(
    SELECT id FROM checkpoints WHERE session_id = $2 AND kind = $22 AND NOT (SELECT recovers FROM checkpoint)
  ))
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
UPDATE sessions SET checkpoint_id = CASE WHEN recovers THEN checkpoint.id ELSE checkpoint_id END
FROM checkpoint WHERE sessions.id = $2 RETURNING 1`;

const FOREIGN_KEY_VIOLATION = "23503";

/** Makes a staged checkpoint the recovery point, and drops all but the newest `keep`. A base or a pause replaces its like. */
export async function publish(
  tx: Sql,
  stores: PackStores,
  staged: StagedCheckpoint,
  kind: CheckpointKind,
  keep: number,
): Promise<void> {
  const { checkpoint, writer, rider, baseId } = staged;
  const { holds } = checkpoint;
  const segment = rider?.segments[0];
  const values = [
    [checkpoint.id, writer.sessionId, writer.runId, checkpoint.family, Buffer.from(checkpoint.root, "latin1")],
    [checkpoint.conversation && JSON.stringify(checkpoint.conversation), checkpoint.bytes, checkpoint.entries, baseId],
    (["position", "segmentId", "used", "usedBytes"] as const).map((field) => holds.map((hold) => hold[field])),
    [keep, rider?.id, rider?.bytes, rider?.objectBytes, rider && stores.keyOf(rider.id)],
    [segment?.id, segment?.start, segment?.index, kind],
  ];
  const moved = await tx.query(PUBLISH, values.flat()).catch((error: unknown) => {
    if (systemCodeOf(error) !== FOREIGN_KEY_VIOLATION) throw error;
    return [];
  });
  if (moved.length > 0) return;
  throw new TurnholdError(
    "lease_lost",
    `Session "${writer.sessionId}" has moved on, and what this turn built on is no longer kept. Run the turn again.`,
  );
}
