import { isFinal, type RunStatus } from "../core/run.js";
import { type FoundRow, weightSql } from "../db/batches.js";
import type { Database } from "../db/database.js";
import { SUBMITTED_RUN } from "../queue/records.js";
import { plainName } from "../queue/session-name.js";
import { SESSION_STATUS } from "./records.js";

/** Each begins with what an index has. */
const SORT_COLUMNS = {
  createdAt: ["created_at"],
  updatedAt: ["updated_at"],
  name: ["left(plain_name, 64)", "plain_name"],
};

export interface SessionQuery {
  componentType?: string | undefined;
  componentId?: string | undefined;
  /** Only these sessions. */
  sessionIds?: string[] | undefined;
  userId?: string | undefined;
  /** The children of this session. Default: only sessions that have no parent. */
  parentSessionId?: string | undefined;
  status?: RunStatus | undefined;
  /** A part of the name, in any case. */
  name?: string | undefined;
  sortBy?: keyof typeof SORT_COLUMNS | undefined;
  order?: "asc" | "desc" | undefined;
  limit: number;
  offset?: number | undefined;
}

// Naming every type lets the index that begins with it find a component by its id alone.
const OF_COMPONENT = `($1::text IS NULL AND ($2::text IS NULL OR component_type IN ('agent', 'team', 'workflow')) OR component_type = $1)
  AND ($2 IS NULL OR component_id = $2)`;

/** The queue's index of unexpired runs has the open ones together. */
const OPEN_RUNS = `SELECT session_id FROM runs WHERE finished_at IS NULL AND NOT expired AND ${SUBMITTED_RUN}`;

const HAS_STATUS = {
  any: "$3::text IS NULL",
  open: `id = ANY(ARRAY(${OPEN_RUNS} AND status = $3)) AND ${SESSION_STATUS} = $3`,
  final: `outcome = $3 AND id NOT IN (${OPEN_RUNS})`,
};

const NARROWED = `($4::text[] IS NULL OR id = ANY($4)) AND ($5::text IS NULL OR user_id = $5)
  AND ($6::text IS NULL OR strpos(plain_name, $6) > 0) AND ($7::text IS NULL AND parent_id IS NULL OR parent_id = $7 AND id <> $7)`;

// A session with an open run is still counted under the way in which its last run ended.
const COUNTED = `
SELECT (SELECT coalesce(sum(sessions), 0)::bigint FROM session_counts WHERE ${OF_COMPONENT} AND ($3::text IS NULL OR outcome = $3))
  - (SELECT count(*) FROM sessions WHERE id = ANY(ARRAY(${OPEN_RUNS})) AND parent_id IS NULL AND ${OF_COMPONENT} AND outcome = $3)
  AS total`;

/** Finds a page of sessions, for `sessionReader` to read. Only a search by name looks at every session. */
export function findSessions(db: Database, query: SessionQuery): Promise<{ found: FoundRow[]; total: number }> {
  const { componentType, componentId, status, name, sortBy = "createdAt", limit, offset = 0 } = query;
  const broad = [componentType, componentId, status];
  const narrow = [query.sessionIds, query.userId, name ? plainName(name) : undefined, query.parentSessionId];
  const kind = status === undefined ? "any" : isFinal(status) ? "final" : "open";
  const matching = `FROM sessions WHERE ${OF_COMPONENT} AND ${HAS_STATUS[kind]} AND ${NARROWED}`;
  const order = SORT_COLUMNS[sortBy].map((column) => `${column} ${query.order === "asc" ? "ASC" : "DESC"}`);
  const page = `SELECT id, ${weightSql("name", "details", "workspace")} AS weight ${matching} ORDER BY ${order}, id LIMIT $8 OFFSET $9`;
  return db.transaction(async (tx) => {
    // A plan that is kept for any values cannot tell which filters are given, and so uses no index.
    await tx.query("SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off");
    const found = await tx.query<FoundRow>(page, [...broad, ...narrow, limit, offset]);
    if (found.length < limit && (found.length > 0 || offset === 0)) return { found, total: offset + found.length };
    const [counted] = await (kind !== "open" && narrow.every((value) => value === undefined)
      ? tx.query<{ total: number }>(COUNTED, broad)
      : tx.query<{ total: number }>(`SELECT count(*) AS total ${matching}`, [...broad, ...narrow]));
    return { found, total: counted?.total ?? 0 };
  });
}
