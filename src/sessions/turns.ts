import type { Run, RunStatus } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { readRunOutline, SUBMITTED_RUN } from "../queue/records.js";

export interface TurnFilter {
  statuses?: RunStatus[];
  /** By their place in the session: from this one on, and before that one. */
  from?: number;
  before?: number | undefined;
  /** Leaves out most of those that do not have this message id, unread. */
  mentioning?: string;
  oldestFirst?: boolean;
}

const PAGE = 100;

// The request is searched as text, since Postgres cannot pick a field out of JSON that holds a NUL.
const IDS = `
SELECT id, seq FROM runs WHERE session_id = $1 AND seq >= $2 AND seq < $3 AND NOT rewound AND ${SUBMITTED_RUN}
  AND ($4::text[] IS NULL OR status = ANY($4))
  AND ($5::text IS NULL OR strpos(request::text, $5) > 0 OR strpos($5, id::text) > 0)`;

/** A session's turns that have not been rewound, the newest first. Each is read when it is asked for, without its calls. */
export async function* turnsIn(sql: Sql, sessionId: string, filter: TurnFilter): AsyncGenerator<Run, undefined> {
  const { statuses, mentioning, oldestFirst } = filter;
  let { from = 0, before = Number.MAX_SAFE_INTEGER } = filter;
  const text = `${IDS} ORDER BY seq ${oldestFirst ? "ASC" : "DESC"} LIMIT ${PAGE}`;
  for (;;) {
    const values = [sessionId, from, before, statuses, mentioning && JSON.stringify(mentioning)];
    const page = await sql.query<{ id: string; seq: number }>(text, values);
    for (const { id, seq } of page) {
      const run = await readRunOutline(sql, id);
      if (run?.kind === "turn") yield run;
      if (oldestFirst) from = seq + 1;
      else before = seq;
    }
    if (page.length < PAGE) return;
  }
}

export async function firstOf(turns: AsyncIterable<Run>, fits = (_: Run) => true): Promise<Run | undefined> {
  for await (const run of turns) if (fits(run)) return run;
  return undefined;
}
