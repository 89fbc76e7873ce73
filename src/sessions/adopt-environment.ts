import { randomUUID } from "node:crypto";
import type { Sql } from "../db/sql.js";
import type { EnvironmentRecord } from "./environments.js";

/** How a new session gets an environment's checkpoints. Rows are copied, and no bytes. */

// The lock keeps a collector from seeing a moment at which an object has no hold.
const COPY = `
WITH copy AS (
  SELECT c.*, new_id, new_kind FROM checkpoints c JOIN unnest($4::text[], $5::text[], $6::uuid[]) wanted (kind, new_kind, new_id) USING (kind)
  WHERE session_id = $1
), checkpoint AS (
  INSERT INTO checkpoints (id, session_id, run_id, kind, family, format, root, bytes, entries)
  SELECT new_id, $2, $3, new_kind, $7, format, root, bytes, entries FROM copy ORDER BY seq
)
INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
SELECT new_id, position, segment_id, used, used_bytes FROM checkpoint_segments JOIN copy ON copy.id = checkpoint_id`;

const COMMIT = `
WITH commit AS (
  INSERT INTO commits (id, session_id, run_id, kind, to_id) VALUES ($3, $1, $2, 'setup', $3)
), call AS (
  INSERT INTO commit_calls (commit_id, session_id) SELECT $3, $1 WHERE $4
)
UPDATE sessions SET checkpoint_id = $3, announces = $4 WHERE id = $1`;

// Not waiting for the row, which twenty sessions that start at once would otherwise take in turn.
const NOTE_USE = `
UPDATE environments SET used_at = now() WHERE id = (SELECT id FROM environments WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED)`;

export interface Adoption {
  sessionId: string;
  runId: string;
  /** The session asks for the environment's commit, so it has the same base. */
  hasSameCommit: boolean;
  /** It needs no change at all, and becomes the recovery point. Otherwise it gets the kind `environment`. */
  isExact: boolean;
  /** The agent's `onCommitted` is to hear of that. */
  announce: boolean;
}

/**
 * With the session locked. Gives the id of its copy of what the set-up left, or undefined if the environment has gone.
 * The session gets a family of its own, so that its packs are collected apart from those of all the others.
 */
export async function adoptEnvironment(
  tx: Sql,
  environment: Pick<EnvironmentRecord, "environmentId" | "sessionId">,
  { sessionId, runId, hasSameCommit, isExact, announce }: Adoption,
): Promise<string | undefined> {
  const locked = await tx.query("SELECT FROM sessions WHERE id = $1 FOR KEY SHARE", [environment.sessionId]);
  if (locked.length === 0) return undefined;
  // What an earlier try at this session's start has left.
  await tx.query("DELETE FROM checkpoints WHERE session_id = $1 AND kind IN ('base', 'environment')", [sessionId]);
  const checkpointId = randomUUID();
  const copies = [["setup", isExact ? "setup" : "environment", checkpointId]];
  if (hasSameCommit) copies.push(["base", "base", randomUUID()]);
  const columns = [0, 1, 2].map((at) => copies.map((copy) => copy[at]));
  await tx.query(COPY, [environment.sessionId, sessionId, runId, ...columns, randomUUID()]);
  if (isExact) await tx.query(COMMIT, [sessionId, runId, checkpointId, announce]);
  await tx.query(NOTE_USE, [environment.environmentId]);
  return checkpointId;
}

/** Once the session's own set-up has been published. */
export async function dropAdopted(tx: Sql, sessionId: string): Promise<void> {
  await tx.query("DELETE FROM checkpoints WHERE session_id = $1 AND kind = 'environment'", [sessionId]);
}
