import type { Sql } from "../db/sql.js";
import type { EventBody, RunEvent } from "../protocol/run.js";
import type { Claim } from "./claim.js";
import { leaseLost } from "./lease.js";

/** `events.body`: the event, with the time at which it happened in epoch milliseconds. */
type StoredEvent = EventBody & { at: number };

export function encodeEvent(event: EventBody): string {
  return JSON.stringify({ ...event, at: Date.now() } satisfies StoredEvent);
}

// The writer names the indexes, so sending a batch again after a lost answer stores nothing twice.
const APPEND = `
WITH lane AS (SELECT id FROM lanes WHERE id = $1 AND fence = $2 FOR NO KEY UPDATE),
run AS (
  UPDATE runs r SET event_count = greatest(event_count, $4::int + cardinality($5::text[]))
  FROM lane WHERE r.id = $3 RETURNING r.id
), stored AS (
  INSERT INTO events (run_id, index, body)
  SELECT run.id, $4::int + event.n - 1, event.body::json FROM run, unnest($5::text[]) WITH ORDINALITY event (body, n)
  ON CONFLICT DO NOTHING
)
SELECT pg_notify(current_schema(), 'events ' || id) FROM run`;

export async function appendEvents(sql: Sql, claim: Claim, firstIndex: number, encoded: string[]): Promise<void> {
  const rows = await sql.query(APPEND, [claim.laneId, claim.fence, claim.runId, firstIndex, encoded]);
  if (rows.length === 0) throw leaseLost();
}

/** Small enough that a page of the largest tool outputs still fits in memory with ease. */
export const EVENT_PAGE_SIZE = 128;

/** The next page of a run's events after `afterIndex`. */
export async function readEvents(
  sql: Sql,
  run: Pick<RunEvent, "runId" | "sessionId" | "agentId">,
  afterIndex: number,
): Promise<RunEvent[]> {
  const { runId, sessionId, agentId } = run;
  const rows = await sql.query<{ index: number; body: StoredEvent }>(
    `SELECT index, body FROM events WHERE run_id = $1 AND index > $2 ORDER BY index LIMIT ${EVENT_PAGE_SIZE}`,
    [runId, afterIndex],
  );
  return rows.map(({ index, body: { at, ...event } }) => ({
    ...event,
    runId,
    sessionId,
    agentId,
    index,
    createdAt: new Date(at),
  }));
}

export async function readAllEvents(
  sql: Sql,
  run: Pick<RunEvent, "runId" | "sessionId" | "agentId">,
  wanted: (event: RunEvent) => boolean,
): Promise<RunEvent[]> {
  const events: RunEvent[] = [];
  for (let index = -1; ; index += EVENT_PAGE_SIZE) {
    const page = await readEvents(sql, run, index);
    events.push(...page.filter(wanted));
    if (page.length < EVENT_PAGE_SIZE) return events;
  }
}
