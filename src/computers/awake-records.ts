import { TurnholdError } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Sql } from "../db/sql.js";
import { TAKEOVER_SECONDS } from "../queue/takeover.js";
import { AWAKE_HEAD_START_SECONDS, type WarmTerms } from "./records.js";

/**
 * The rows of awake computers. An awake computer may hold edits, so a run has those committed before it begins. That is
 * safe because no computer can wake while a run has its session's lane.
 */

/** The owner renews an awake computer's row. It outlasts an outage that a run would, since it may hold work. */
export const awakeLeaseSeconds = ({ leaseSeconds }: QueueSettings): number => Math.max(60, 4 * leaseSeconds);

const IS_AWAKE = "state = 'warm' AND awake AND expires_at > now()";

/** Its session has not been deleted. Another may have that id by now. */
const HAS_LANE = "EXISTS (SELECT FROM lanes l WHERE l.id = c.lane_id)";

// A fork has no lane before its first run.
const LOCK_LANE = `
WITH session AS (SELECT * FROM sessions WHERE id = $1 FOR NO KEY UPDATE)
INSERT INTO lanes AS l (session_id, shared, component, user_id, waiting, has_edits)
SELECT id, true, component_type || '/' || coalesce(component_id, ''), user_id, 0, true FROM session
ON CONFLICT (session_id, shared) DO UPDATE SET has_edits = true
RETURNING l.id AS "laneId", l.owner IS NOT NULL AS "isLeased", l.head_run_id IS NOT NULL AS "hasRun", l.user_id AS "userId",
  -- A claim passes over a lane that is locked.
  CASE WHEN l.ready_at <= now() THEN pg_notify(current_schema(), 'ready') END`;

export interface LockedLane {
  laneId: string;
  isLeased: boolean;
  hasRun: boolean;
  userId: string | null;
}

/** Keeps any run from beginning until the transaction ends. Undefined if the session has been deleted. */
export async function lockLane(tx: Sql, sessionId: string): Promise<LockedLane | undefined> {
  return (await tx.query<LockedLane>(LOCK_LANE, [sessionId]))[0];
}

export async function countAwake(sql: Sql, userId: string): Promise<number> {
  const [row] = await sql.query<{ count: number }>(
    `SELECT count(*) FROM computers c JOIN sessions s ON s.id = c.session_id
     WHERE ${IS_AWAKE} AND s.user_id = $1 AND NOT replica_is_absent(owner)`,
    [userId],
  );
  return row?.count ?? 0;
}

export function tooManyAwake(limit: "maxAwakeComputers" | "maxAwakePerUser", settings: QueueSettings): TurnholdError {
  const message = `Too many computers are in use (queue.${limit} is ${settings[limit]}). Close a preview or a terminal, or try again in a minute.`;
  return new TurnholdError("server_busy", message);
}

/** In the transaction that has marked one more of the user's computers awake. */
export async function requireRoomOf(tx: Sql, userId: string | null, settings: QueueSettings): Promise<void> {
  if (userId === null || settings.maxAwakePerUser === 0) return;
  await tx.query("SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' awake ' || $1, 4))", [userId]);
  if ((await countAwake(tx, userId)) > settings.maxAwakePerUser) throw tooManyAwake("maxAwakePerUser", settings);
}

const MARK = `
WITH computer AS (
  UPDATE computers SET awake = $3, expires_at = clock_timestamp() + make_interval(secs => $4),
    memory_bytes = coalesce($6, memory_bytes)
  WHERE id = $1 AND state = 'warm' AND expires_at > now() AND current_point(session_id) IS NOT DISTINCT FROM $2
  RETURNING lane_id, owner
)
UPDATE lanes l SET preferred_owner = computer.owner, preferred_until = now() + make_interval(secs => $5)
FROM computer WHERE l.id = computer.lane_id RETURNING 1`;

interface Held {
  computerId: string;
  checkpointId: string | undefined;
}

/** With the lane locked. False if the computer has been retired, or the session has moved on from what it holds. */
export async function markAwake(tx: Sql, { computerId, checkpointId }: Held, seconds: number): Promise<boolean> {
  return (await tx.query(MARK, [computerId, checkpointId, true, seconds, AWAKE_HEAD_START_SECONDS, null])).length > 0;
}

/** The same for one that is frozen and holds no edits. */
export async function markAsleep(tx: Sql, terms: Held & WarmTerms): Promise<boolean> {
  const { computerId, checkpointId, seconds, memoryBytes } = terms;
  return (await tx.query(MARK, [computerId, checkpointId, false, seconds, seconds, memoryBytes])).length > 0;
}

export interface Renewed {
  id: string;
  point: string | null;
}

/** Gives those of the owner's awake computers that nobody has retired, each with what it should hold. */
export function renewAwake(sql: Sql, owner: string, sessionIds: string[], seconds: number): Promise<Renewed[]> {
  return sql.query(
    `WITH held AS (
       SELECT id, session_id FROM computers c WHERE ${IS_AWAKE} AND owner = $1 AND session_id = ANY($2::text[])
         AND ${HAS_LANE}
     ), renewed AS (
       UPDATE computers SET expires_at = clock_timestamp() + make_interval(secs => $3) WHERE id IN (
         SELECT id FROM computers WHERE id IN (SELECT id FROM held) AND ${IS_AWAKE} FOR NO KEY UPDATE SKIP LOCKED)
     )
     SELECT id, current_point(session_id) AS point FROM held`,
    [owner, sessionIds, seconds],
  );
}

/** In an edit's commit. The row stands in for the lease on the session's lane. */
export async function lockAwake(tx: Sql, id: string): Promise<{ point: string | null } | undefined> {
  const text = `SELECT current_point(session_id) AS point FROM computers c
    WHERE id = $1 AND ${IS_AWAKE} AND ${HAS_LANE} FOR NO KEY UPDATE`;
  return (await tx.query<{ point: string | null }>(text, [id]))[0];
}

export interface Whereabouts {
  /** Absent, as is its owner, if the session has no computer whose owner lives. */
  computerId: string | null;
  owner: string | null;
  isAwake: boolean | null;
  /** It has an awake computer whose owner has lost its connection to Postgres, and may yet come back. */
  isOwnerAway: boolean;
  /** A run has the session. */
  isLeased: boolean;
  point: string | null;
  recoveryPoint: string | null;
  hasSource: boolean;
  agentId: string | null;
  userId: string | null;
}

const LOCATE = `
SELECT c.id AS "computerId", c.owner, c.state = 'warm' AND c.awake AS "isAwake", l.owner IS NOT NULL AS "isLeased",
  current_point(s.id) AS point, s.checkpoint_id AS "recoveryPoint", s.workspace IS NOT NULL AS "hasSource",
  s.component_id AS "agentId", s.user_id AS "userId", c.id IS NULL AND EXISTS (
    SELECT FROM computers WHERE session_id = s.id AND lane_id = l.id AND ${IS_AWAKE}) AS "isOwnerAway"
FROM sessions s LEFT JOIN lanes l ON l.session_id = s.id AND l.shared
  LEFT JOIN computers c ON c.session_id = s.id AND c.lane_id = l.id
    AND (c.state = 'warm' AND c.expires_at > now() OR c.state = 'active' AND c.fence = l.fence) AND NOT replica_is_absent(c.owner)
WHERE s.id = $1`;

/** Undefined if there is no such session. */
export async function locateComputer(sql: Sql, sessionId: string): Promise<Whereabouts | undefined> {
  return (await sql.query<Whereabouts>(LOCATE, [sessionId]))[0];
}

/** Leaves an owner that is away as long as it has for a run. If it lives, it renews the row as it reconnects. */
export async function hurryOwner(sql: Sql, sessionId: string): Promise<void> {
  await sql.query(
    `UPDATE computers SET expires_at = clock_timestamp() + make_interval(secs => $2) WHERE id IN (
       SELECT id FROM computers WHERE session_id = $1 AND ${IS_AWAKE} AND replica_is_absent(owner)
         AND expires_at > clock_timestamp() + make_interval(secs => $2) FOR NO KEY UPDATE SKIP LOCKED)`,
    [sessionId, TAKEOVER_SECONDS],
  );
}

/** Asks a computer's owner to commit its edits, and give it up. */
export async function askOwner(sql: Sql, computerId: string): Promise<void> {
  await sql.query("SELECT pg_notify(current_schema(), 'leave ' || $1)", [computerId]);
}
