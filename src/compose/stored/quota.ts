import { TurnholdError } from "../../core/errors.js";
import type { Sql } from "../../db/sql.js";

/** What a component or a version counts for at least, so that the quota bounds their number too. */
const LEAST_BYTES = 16 * 1024;
/** A deleted component stays on disk, for its runs and for a restore. So many quotas bound all that an owner has had. */
const QUOTAS_WITH_DELETED = 4;

const USED = `
WITH owned AS (SELECT id, details, metadata, deleted_at FROM components WHERE user_id = $1 OR $1 IS NULL AND user_id IS NULL)
SELECT sum(greatest(bytes, ${LEAST_BYTES})) FILTER (WHERE deleted_at IS NULL) AS used,
  sum(greatest(bytes, ${LEAST_BYTES})) AS stored FROM (
  SELECT deleted_at, octet_length(details::text) + coalesce(octet_length(metadata::text), 0) AS bytes FROM owned
  UNION ALL
  SELECT deleted_at, octet_length(config::text) + octet_length(v.details::text)
  FROM component_versions v JOIN owned ON owned.id = v.component_id
) sizes`;

/** Ends a transaction that has written: it throws if the owner now has too much. Shared components are one owner's. */
export async function checkQuota(tx: Sql, owner: string | undefined, maxBytes: number): Promise<void> {
  // Taken last and counted afterwards, so that two writers cannot both fit into the same room.
  const lock = "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' components ' || $1, 0))";
  await tx.query(lock, [owner ?? ""]);
  const [row] = await tx.query<{ used: number; stored: number }>(USED, [owner]);
  const maxStored = QUOTAS_WITH_DELETED * maxBytes;
  if (!row || (row.used <= maxBytes && row.stored <= maxStored)) return;
  const whose = owner === undefined ? "The shared components" : `The components of user "${owner}"`;
  const excess =
    row.stored > maxStored
      ? `${maxStored} bytes, with the deleted ones, which are kept. Delete drafts`
      : `${maxBytes} bytes, with all their versions. Delete components or drafts`;
  throw new TurnholdError(
    "limit_reached",
    `${whose} would take more than ${excess}, or have the operator raise registry.maxBytesPerUser.`,
  );
}
