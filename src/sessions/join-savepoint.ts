import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { Sql } from "../db/sql.js";
import { publishCheckpoint } from "./publish.js";

/** The run whose savepoint this is, if it is one. */
export async function runAtSavepoint(sql: Sql, checkpointId: string): Promise<string | undefined> {
  const text = `SELECT run_id AS "runId" FROM checkpoints WHERE id = $1 AND kind = 'savepoint'`;
  return (await sql.query<{ runId: string }>(text, [checkpointId]))[0]?.runId;
}

export async function isPublished(sql: Sql, { id }: StagedCheckpoint): Promise<boolean> {
  return (await sql.query("SELECT FROM checkpoints WHERE id = $1", [id])).length > 0;
}

const REPLACE_DRAFT = `
WITH old AS (DELETE FROM checkpoints WHERE id = $2 RETURNING expires_at, parent_id)
UPDATE checkpoints c SET kind = 'draft', expires_at = old.expires_at, parent_id = old.parent_id FROM old WHERE c.id = $1`;

/**
 * Puts a capture in the place of the run's savepoint that it was built on, or of the draft that this has become since.
 * False if that is gone. Safe to repeat. `tx` holds the session's lock.
 */
export async function joinSavepoint(
  tx: Sql,
  checkpoints: Checkpoints,
  staged: StagedCheckpoint,
  runId: string,
): Promise<boolean> {
  const text = "SELECT kind FROM checkpoints WHERE id = $1 AND run_id = $2 AND kind IN ('savepoint', 'draft')";
  const [old] = await tx.query<{ kind: string }>(text, [staged.baseId, runId]);
  if (!old) return isPublished(tx, staged);
  const asTheRun = { ...staged, writer: { ...staged.writer, runId } };
  await publishCheckpoint(tx, { checkpoints, staged: asTheRun, kind: "savepoint" });
  if (old.kind === "draft") await tx.query(REPLACE_DRAFT, [staged.id, staged.baseId]);
  await tx.query("UPDATE runs SET saved = json_with(saved, $2) WHERE id = $1", [
    runId,
    JSON.stringify({ checkpointId: staged.id }),
  ]);
  return true;
}
