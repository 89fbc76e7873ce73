import { TurnholdError } from "../core/errors.js";
import type { ForkOrigin, SessionCheckpoint } from "../core/history.js";
import { asUuid } from "../core/ids.js";
import type { Sql } from "../db/sql.js";

export type Point = Pick<SessionCheckpoint, "checkpointId" | "sizeBytes" | "entryCount"> & {
  kind: SessionCheckpoint["kind"] | "draft" | "savepoint";
  /** Null for the session's first base. A later base is its own. */
  baseId: string | null;
};

/** The kinds of checkpoint that a run completes with, as an SQL list. */
export const RUN_KINDS = "('turn', 'upload', 'push', 'sync', 'edit', 'exec')";

/** Null stands for the first base. */
export interface Move {
  fromId: string | null;
  toId: string | null;
}

export function notKept(sessionId: string, what: string): TurnholdError {
  return new TurnholdError(
    "checkpoint_not_found",
    `Session "${sessionId}" keeps no checkpoint for ${JSON.stringify(what.slice(0, 100))}. Name a run that is open, has completed or has a draft, or ` +
      'a checkpoint from its list of checkpoints, or "base", "start" or "latest". checkpoints.keep sets how many are kept.',
  );
}

/** The commits of session $1 that lead to checkpoint $2, that one included. */
export const LINEAGE = `RECURSIVE lineage AS (
  SELECT *, 0 AS distance FROM commits WHERE id = $2 AND session_id = $1
  UNION ALL SELECT commits.*, distance + 1 FROM commits JOIN lineage ON commits.id = lineage.from_id
)`;

const POINT = `c.id AS "checkpointId", c.kind, c.bytes AS "sizeBytes", c.entries AS "entryCount", c.base_id AS "baseId"`;
const isFirstBase = (row: string): string => `${row}.kind = 'base' AND ${row}.base_id IS NULL`;
const KEPT = "FROM checkpoints c JOIN sessions s ON s.id = c.session_id";

// One statement, so that a run which ends meanwhile is found as the one or the other. Nothing but its own set-up moves
// the recovery point while a run is at the head of its session.
const MOVE = `
SELECT from_id AS "fromId", to_id AS "toId", false AS "isOpen" FROM commits WHERE session_id = $1 AND run_id = $2 AND kind <> 'setup'
UNION ALL SELECT parent_id, id, false FROM checkpoints WHERE session_id = $1 AND run_id = $2 AND kind = 'draft'
UNION ALL SELECT s.checkpoint_id, coalesce(c.id, s.checkpoint_id), true FROM runs r JOIN sessions s ON s.id = r.session_id
  LEFT JOIN checkpoints c ON c.session_id = $1 AND c.run_id = $2 AND c.kind = 'savepoint'
  WHERE r.session_id = $1 AND r.id = $2 AND r.status IN ('PENDING', 'RUNNING', 'PAUSED')`;

/** How a run moved the recovery point, how its draft would, or how far it has come while it is open. */
export async function findMove(
  sql: Sql,
  sessionId: string,
  runId: string,
): Promise<(Move & { isOpen: boolean }) | undefined> {
  return (await sql.query<Move & { isOpen: boolean }>(MOVE, [sessionId, asUuid(runId)]))[0];
}

// A word that names nothing else names the first base.
const RESOLVE = `
SELECT ${POINT} ${KEPT} WHERE s.id = $1 AND (c.id = $3 AND c.kind <> 'environment' OR $2 <> '' AND ${isFirstBase("c")}
  OR $2 = 'start' AND c.kind = 'setup' OR $2 = 'latest' AND c.id = s.checkpoint_id
  OR $2 = 'base' AND c.id = (SELECT base_id FROM checkpoints WHERE id = s.checkpoint_id))
ORDER BY ${isFirstBase("c")} LIMIT 1`;

/**
 * `name` is a run id, a checkpoint id, "start", "latest", "base" for the latest's base, or null for the first base.
 * Undefined is a session with no files yet.
 */
export async function resolvePoint(sql: Sql, sessionId: string, name: string | null): Promise<Point | undefined> {
  if (name === null) return (await sql.query<Point>(RESOLVE, [sessionId, "first", null]))[0];
  const isWord = ["base", "start", "latest"].includes(name);
  const move = isWord ? undefined : await findMove(sql, sessionId, name);
  if (move?.toId === null) return resolvePoint(sql, sessionId, null);
  const [point] = await sql.query<Point>(RESOLVE, [sessionId, isWord ? name : "", move?.toId ?? asUuid(name)]);
  if (point || isWord) return point;
  throw notKept(sessionId, name);
}

function stillOpen(): TurnholdError {
  return new TurnholdError(
    "invalid_request",
    "A session cannot be forked at, or rewound to, a run that is still open. Wait for its end or interrupt it, or name an earlier turn.",
  );
}

/** Where a session could go on from: never its base, which lacks the set-up. Null is a session that has yet to begin. */
export async function resolveRecoveryPoint(
  sql: Sql,
  sessionId: string,
  name: string,
  { orDraft = false } = {},
): Promise<string | null> {
  // An open run with no savepoint would otherwise pass for the checkpoint that it began from.
  if ((await findMove(sql, sessionId, name))?.isOpen) throw stillOpen();
  const named = await resolvePoint(sql, sessionId, name);
  if (named?.kind === "savepoint") throw stillOpen();
  if (named?.kind === "draft" && !orDraft)
    throw new TurnholdError("invalid_request", "A session cannot be rewound to a draft. Keep it, or fork from it.");
  if (named?.kind === "base" && named.baseId && name !== "base")
    throw new TurnholdError(
      "invalid_request",
      "A session cannot go on from a base, which has only what git tracks. Name the sync that brought it.",
    );
  const point = named?.kind === "base" ? await resolvePoint(sql, sessionId, "start") : named;
  if (point && point.kind !== "base") return point.checkpointId;
  const elsewhere = await sql.query(
    `SELECT FROM runs WHERE session_id = $1 AND status = 'COMPLETED'
       AND NOT EXISTS (SELECT FROM commits WHERE session_id = $1) LIMIT 1`,
    [sessionId],
  );
  if (elsewhere.length === 0) return null;
  throw new TurnholdError(
    "checkpoint_not_found",
    `Session "${sessionId}" has had no turn in a sandbox, so it has no checkpoint to go back to. Begin a new session.`,
  );
}

export async function forkOrigin(sql: Sql, sessionId: string): Promise<ForkOrigin | undefined> {
  const [row] = await sql.query<{ origin: ForkOrigin | null }>(
    "SELECT forked_from AS origin FROM sessions WHERE id = $1",
    [sessionId],
  );
  return row?.origin ?? undefined;
}

/** The oldest first. A later base is no step of the session, and shows only as the `baseId` of others. */
export async function listCheckpoints(sql: Sql, sessionId: string): Promise<SessionCheckpoint[]> {
  const rows = await sql.query<SessionCheckpoint & Record<"runId" | "parentId" | "baseId", string | null>>(
    `SELECT ${POINT}, r.id AS "runId", r.seq::float AS "runIndex", coalesce(c.parent_id, nullif(base.id, c.id)) AS "parentId",
       c.id IS NOT DISTINCT FROM coalesce(s.checkpoint_id, base.id) AS current, r.rewound IS TRUE AS rewound,
       c.created_at AS "createdAt"
     ${KEPT} LEFT JOIN runs r ON r.id = c.run_id AND c.kind IN ${RUN_KINDS}
       LEFT JOIN checkpoints base ON base.session_id = s.id AND ${isFirstBase("base")}
     WHERE s.id = $1 AND c.kind NOT IN ('savepoint', 'draft', 'environment') AND c.id IS DISTINCT FROM c.base_id
     ORDER BY c.seq`,
    [sessionId],
  );
  return rows.map(({ runId, runIndex, parentId, baseId, ...rest }) => ({
    ...rest,
    ...(runId && { runId, runIndex }),
    ...(parentId && { parentId }),
    ...(baseId && { baseId }),
  }));
}

export interface FileSessionQuery {
  sessionIds?: string[] | undefined;
  userId?: string | undefined;
  agentId?: string | undefined;
}

/** The sessions that have a checkpoint, the most recently used first. */
export async function sessionsWithFiles(
  sql: Sql,
  { sessionIds, userId, agentId }: FileSessionQuery,
  { limit, offset }: { limit: number; offset: number },
): Promise<{ ids: string[]; total: number }> {
  const [row] = await sql.query<{ ids: string[]; total: number }>(
    `WITH found AS (
       SELECT id, updated_at FROM sessions s WHERE ($1::text[] IS NULL OR id = ANY($1)) AND ($2::text IS NULL OR user_id = $2)
         AND s.parent_id IS DISTINCT FROM s.id
         AND ($3::text IS NULL OR component_id = $3) AND EXISTS (SELECT FROM checkpoints WHERE session_id = s.id AND kind NOT IN ('savepoint', 'draft', 'environment'))
     )
     SELECT ARRAY(SELECT id FROM found ORDER BY updated_at DESC, id LIMIT $4 OFFSET $5) AS ids, count(*) AS total FROM found`,
    [sessionIds, userId, agentId, limit, offset],
  );
  return row as { ids: string[]; total: number };
}

const REWIND = `
WITH ${LINEAGE}, moved AS (
  UPDATE sessions SET checkpoint_id = $2 WHERE id = $1
    AND ($2::uuid IS NULL OR EXISTS (SELECT FROM checkpoints WHERE id = $2 AND session_id = $1))
  RETURNING announces
), flagged AS (
  UPDATE runs SET rewound = NOT rewound FROM commits, moved
  WHERE commits.session_id = $1 AND commits.kind IN ${RUN_KINDS} AND runs.id = commits.run_id
    AND rewound = (commits.id IN (SELECT id FROM lineage))
), commit AS (
  INSERT INTO commits (id, session_id, run_id, kind, from_id, to_id)
  SELECT $3, $1, $3, 'rewind', checkpoint_id, $2 FROM sessions, moved WHERE id = $1
), call AS (
  INSERT INTO commit_calls (commit_id, session_id) SELECT $3, $1 FROM moved WHERE announces
)
SELECT CASE WHEN announces THEN pg_notify(current_schema(), 'committed') END FROM moved`;

/** Within the transaction that finishes the run, with the session locked. Flags every run that did not lead there. */
export async function rewind(tx: Sql, sessionId: string, checkpointId: string | null, runId: string): Promise<void> {
  const moved = await tx.query(REWIND, [sessionId, checkpointId, runId]);
  if (moved.length === 0) throw notKept(sessionId, checkpointId ?? "start");
}
