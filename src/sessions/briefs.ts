import type { Run, Steer } from "../core/run.js";
import type { Session } from "../core/session.js";
import { NO_USAGE } from "../core/usage.js";
import { type FoundRow, type RowReader, sizeSql, totalSize, weightSql } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { type SteersRead, shownSteer, withoutNulls } from "../queue/records.js";
import { findRunRange, runsInRange } from "./run-list.js";

/** What a session's conversation shows of a run. */
export interface RunBrief
  extends Pick<Run, "runId" | "status" | "createdAt" | "input" | "content" | "usage" | "steers"> {
  toolCount: number;
}

type BriefRow = Omit<RunBrief, "steers"> & { brief: { steersRead?: SteersRead | null }; steers: Steer[] | null };

const WEIGHT = weightSql("request", "result");

const BRIEF = `coalesce(brief, (
  SELECT json_unmasked(json_build_object('input', asked -> 'input', 'content', got -> 'content', 'usage', got -> 'usage',
    'toolCount', json_array_length(got -> 'tools'), 'steersRead', got -> 'steersRead'))
  FROM (SELECT json_masked(request) AS asked, json_masked(result) AS got OFFSET 0) masked))`;

/** Postgres compresses a row from about 2 kB on, and taking a brief out of it means parsing all of it. */
const COMPRESSED = "(pg_column_compression(request) IS NOT NULL OR pg_column_compression(result) IS NOT NULL)";

// A finished run never changes.
const UNKEPT = `
SELECT id FROM runs WHERE id = ANY($1::uuid[]) AND brief IS NULL AND finished_at IS NOT NULL
  AND (${COMPRESSED} OR ${WEIGHT} > 2048)`;

// A row at a time, so that it never waits while it holds a lock. Readers that come together then do the work once.
const KEEP = `UPDATE runs SET brief = ${BRIEF} WHERE id = $1 AND brief IS NULL`;

const SIZES = `SELECT coalesce(octet_length(brief::text), ${sizeSql("request", "result")}) AS size FROM runs WHERE id = ANY($1::uuid[])
UNION ALL SELECT size FROM steers WHERE run_id = ANY($1)`;

const READ = `
SELECT id AS "runId", status, created_at AS "createdAt", ${BRIEF} AS brief,
  CASE WHEN steer_count > 0 THEN (SELECT json_agg(body ORDER BY number) FROM steers WHERE run_id = runs.id) END AS steers
FROM runs WHERE id = ANY($1::uuid[]) ORDER BY seq`;

/** All of a session's runs but its edits, the oldest first, for {@link briefReader}. */
export async function* runsOfConversation(sql: Sql, { sessionId, userId }: Session): AsyncGenerator<FoundRow> {
  const found = `id, seq, coalesce(pg_column_size(brief), ${WEIGHT}) AS weight`;
  yield* runsInRange(sql, await findRunRange(sql, { sessionId, userId, withoutEdits: true }), found);
}

/** No tool call leaves Postgres, and a large run is read there only the first time. */
export function briefReader(sql: Sql): RowReader<RunBrief> {
  return {
    async sizeOf(ids) {
      for (const { id } of await sql.query<{ id: string }>(UNKEPT, [ids])) await sql.query(KEEP, [id]);
      return totalSize(sql, SIZES, [ids]);
    },
    async read(ids) {
      const rows = await sql.query<BriefRow>(READ, [ids]);
      const unanswered = { content: "", usage: NO_USAGE, toolCount: 0 };
      return rows.map(({ brief: { steersRead, ...brief }, steers, ...run }) => ({
        ...unanswered,
        ...run,
        ...withoutNulls<object>(brief),
        steers: steers?.map((steer) => shownSteer(steer, steersRead?.[steer.steerId])),
      }));
    },
  };
}
