import type { Sql } from "../db/sql.js";
import type { Claim } from "../queue/claim.js";

/** The `computers` table. Every change of state is a compare-and-set, since any replica may retire a computer. */

/** A deleted session's id can be used again, and then its computers' ids repeat. Their lane tells the rows apart. */
export interface ComputerRecord {
  id: string;
  laneId: string;
}

/** Within the attempt's fenced transaction. Older computers of the session can never be used again, and are retired. */
export async function nextGeneration(tx: Sql, sessionId: string): Promise<{ generation: number; retired: number }> {
  const [row] = await tx.query<{ generation: number; retired: number }>(
    `WITH older AS (UPDATE computers SET state = 'retired', expires_at = NULL WHERE session_id = $1 RETURNING generation)
     UPDATE sessions SET generation = greatest(generation, (SELECT max(generation) FROM older)) + 1 WHERE id = $1
     RETURNING generation, (SELECT count(*) FROM older) AS retired`,
    [sessionId],
  );
  return row as { generation: number; retired: number };
}

export interface NewComputer {
  id: string;
  generation: number;
  engine: string;
  owner: string;
}

/** Active under the lane's fence, or with `warmSeconds` for a computer that no run has asked for. */
export async function recordComputer(
  tx: Sql,
  computer: NewComputer,
  { sessionId, laneId, fence }: Pick<Claim, "sessionId" | "laneId" | "fence">,
  warmSeconds?: number,
): Promise<void> {
  await tx.query(
    `INSERT INTO computers (id, generation, engine, owner, session_id, lane_id, fence, state, expires_at)
     VALUES ($1, $2, $3, $4, $5, $6, $7, CASE WHEN $8::float IS NULL THEN 'active' ELSE 'warm' END,
       clock_timestamp() + make_interval(secs => $8))`,
    [computer.id, computer.generation, computer.engine, computer.owner, sessionId, laneId, fence, warmSeconds],
  );
}

/** Takes a warm computer for a run, if nobody has retired it and it still holds what the run goes on from. */
export async function activate(tx: Sql, id: string, checkpointId: string, { laneId, fence }: Claim): Promise<boolean> {
  const rows = await tx.query(
    `UPDATE computers SET state = 'active', awake = false, expires_at = NULL, lane_id = $3, fence = $4
     WHERE id = $1 AND state = 'warm' AND expires_at > now() AND current_point(session_id) = $2 RETURNING id`,
    [id, checkpointId, laneId, fence],
  );
  return rows.length > 0;
}

/** The head start of an awake computer's replica has no end of its own. */
export const AWAKE_HEAD_START_SECONDS = 86_400;

export interface WarmTerms {
  computerId: string;
  seconds: number;
  memoryBytes: number;
  /** It is not frozen after the commit, since it has services or terminals. */
  awake?: boolean;
}

/** Within the commit, so that a sweep never sees the computer as active under a fence that has moved on. */
export async function markWarm(
  tx: Sql,
  { computerId, seconds, memoryBytes, awake = false }: WarmTerms,
): Promise<boolean> {
  const rows = await tx.query(
    `WITH computer AS (
       UPDATE computers SET state = 'warm', expires_at = clock_timestamp() + make_interval(secs => $2), memory_bytes = $3, awake = $4
       WHERE id = $1 AND state = 'active' RETURNING lane_id
     ), lane AS (
       UPDATE lanes SET has_edits = true, preferred_owner = owner,
         preferred_until = now() + make_interval(secs => ${AWAKE_HEAD_START_SECONDS})
       WHERE $4 AND id = (SELECT lane_id FROM computer)
     )
     SELECT FROM computer`,
    [computerId, seconds, memoryBytes, awake],
  );
  return rows.length > 0;
}

/** What the warm computers of all replicas hold on one engine. */
export async function warmMemory(sql: Sql, engine: string): Promise<number> {
  const [row] = await sql.query<{ bytes: number }>(
    "SELECT coalesce(sum(memory_bytes), 0)::bigint AS bytes FROM computers WHERE engine = $1 AND state = 'warm'",
    [engine],
  );
  return row?.bytes ?? 0;
}

export async function retireWarm(
  sql: Sql,
  sessionId: string,
  agentId: string,
): Promise<(ComputerRecord & { engine: string })[]> {
  return sql.query(
    `UPDATE computers c SET state = 'retired', expires_at = NULL FROM sessions s
     WHERE c.session_id = $1 AND c.state = 'warm' AND s.id = c.session_id AND s.component_id = $2
     RETURNING c.id, c.lane_id AS "laneId", c.engine`,
    [sessionId, agentId],
  );
}

const GONE_FOR_GOOD = "(state = 'retired' OR NOT EXISTS (SELECT FROM lanes l WHERE l.id = c.lane_id))";

/**
 * Retires an engine's computers that have outlived their purpose, and returns all its retired ones. A warm computer
 * goes with its window, its owner or its session's lane. An active or awake one goes with its lease, since its owner may
 * only be reconnecting; but if it has `stopped` as well as lost its owner, there is no need to wait for that. Nor is
 * there for an awake one that is not `listed`.
 *
 * A locked row is skipped, since a turn may be taking it up. One that no turn can take up is returned all the same:
 * another sweep holds it, and whoever deleted its session is waiting to see it gone.
 */
export function retireOrphans(
  sql: Sql,
  engine: string,
  stopped: string[],
  listed: string[] | undefined,
): Promise<ComputerRecord[]> {
  return sql.query(
    `WITH retired AS (
       UPDATE computers SET state = 'retired', expires_at = NULL WHERE id IN (
         SELECT id FROM computers c WHERE engine = $1 AND (
           ${GONE_FOR_GOOD}
           OR expires_at <= now()
           OR state = 'active' AND NOT EXISTS (
             SELECT FROM lanes l WHERE l.id = c.lane_id AND l.fence = c.fence AND l.ready_at > now())
           OR (state = 'warm' AND (NOT awake OR id <> ALL($3::text[])) OR id = ANY($2::text[])) AND replica_is_absent(owner))
         FOR NO KEY UPDATE SKIP LOCKED)
       RETURNING id, lane_id)
     SELECT id, lane_id AS "laneId" FROM retired
     UNION SELECT id, lane_id FROM computers c WHERE engine = $1 AND ${GONE_FOR_GOOD}`,
    [engine, stopped, listed],
  );
}

export async function unrecorded(sql: Sql, ids: string[]): Promise<string[]> {
  const rows = await sql.query<{ id: string }>("SELECT unnest($1::text[]) AS id EXCEPT SELECT id FROM computers", [
    ids,
  ]);
  return rows.map(({ id }) => id);
}

export async function forgetComputer(sql: Sql, { id, laneId }: ComputerRecord): Promise<void> {
  await sql.query("DELETE FROM computers WHERE id = $1 AND lane_id = $2", [id, laneId]);
}
