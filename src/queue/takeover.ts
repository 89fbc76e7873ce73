import type { Database } from "../db/database.js";

/**
 * What is left of a lease once its replica is found absent. Replicas of two releases work side by side, and each counts
 * on the other's figure, so it must never be lowered.
 */
export const TAKEOVER_SECONDS = 3.5;
export const SHORTEN_EVERY_SECONDS = 0.5;

// Not now(), which is from before any wait for a migration. The run is read as it was when the statement began, so a
// lane that has been written since then is left for the next round.
const SHORTEN = `
UPDATE lanes SET ready_at = clock_timestamp() + make_interval(secs => $2) WHERE id = ANY(ARRAY(
  SELECT id FROM lanes l
  WHERE ready_at > now() + make_interval(secs => $2) AND ready_at > clock_timestamp() + make_interval(secs => $2)
    AND CASE WHEN owner <> $1 THEN replica_is_absent(owner) END
    AND NOT (SELECT touched_outside FROM runs WHERE id = l.head_run_id)
    AND xmin = (SELECT xmin FROM lanes WHERE id = l.id)
  FOR NO KEY UPDATE SKIP LOCKED))`;

/**
 * Lets the runs of replicas that have lost their standing connection be taken over soon. Such a replica may be alive: it
 * then renews as it reconnects, or stops its computers in time. What has touched the outside cannot be stopped, and keeps
 * its whole lease.
 */
export async function shortenAbsentLeases(db: Database): Promise<void> {
  await db.query(SHORTEN, [db.replicaId, TAKEOVER_SECONDS]);
}
