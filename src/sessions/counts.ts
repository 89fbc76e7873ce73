import type { Sql } from "../db/sql.js";

const GROUP = "component_type, component_id, outcome";

// It skips the rows that another replica is merging.
const MERGE = `
WITH scattered AS (
  SELECT unnest(array_agg(ctid)) AS place FROM session_counts GROUP BY ${GROUP} HAVING count(*) > 1
), merged AS (
  DELETE FROM session_counts WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM session_counts WHERE ctid = ANY(ARRAY(TABLE scattered)) FOR UPDATE SKIP LOCKED))
  RETURNING *
)
INSERT INTO session_counts SELECT ${GROUP}, sum(sessions) FROM merged GROUP BY ${GROUP} HAVING sum(sessions) <> 0`;

/** Replaces the rows that changes of sessions have added with their sums. */
export async function mergeSessionCounts(sql: Sql): Promise<void> {
  await sql.query(MERGE);
}
