import type { EventBody, RunEvent, RunStatus } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import type { RunPlace } from "./records.js";

/** `events.body`: the event, with the time at which it happened in epoch milliseconds. */
type StoredEvent = EventBody & { at: number };

export function encodeEvent(event: EventBody): string {
  return JSON.stringify({ ...event, at: Date.now() } satisfies StoredEvent);
}

export interface EncodedEvent {
  body: string;
  mark?: string | undefined;
}

// The writer names the indexes, so sending a batch again after a lost answer stores nothing twice.
const APPEND = `
WITH lane AS (SELECT id FROM lanes WHERE id = $1 AND fence = $2 FOR NO KEY UPDATE),
run AS (
  UPDATE runs r SET event_count = greatest(event_count, $4::int + cardinality($5::text[]))
  FROM lane WHERE r.id = $3 RETURNING r.id
), stored AS (
  INSERT INTO events (run_id, index, body, mark)
  SELECT run.id, $4::int + event.n - 1, event.body::json, ($6::uuid[])[event.n]
  FROM run, unnest($5::text[]) WITH ORDINALITY event (body, n)
  ON CONFLICT DO NOTHING
)
SELECT pg_notify(current_schema(), 'events ' || id) FROM run`;

/** Resolves false, having stored nothing, if the fence has moved. */
export async function appendEvents(
  sql: Sql,
  { laneId, fence, runId }: RunPlace & { fence: number },
  firstIndex: number,
  events: EncodedEvent[],
): Promise<boolean> {
  const marks = events.some(({ mark }) => mark) ? events.map(({ mark }) => mark ?? null) : undefined;
  return (
    (await sql.query(APPEND, [laneId, fence, runId, firstIndex, events.map(({ body }) => body), marks])).length > 0
  );
}

/** How many of a run's events have each mark. */
export async function countMarks(sql: Sql, runId: string): Promise<Map<string, number>> {
  const text = "SELECT mark, count(*) FROM events WHERE run_id = $1 AND mark IS NOT NULL GROUP BY mark";
  return new Map((await sql.query<{ mark: string; count: number }>(text, [runId])).map((row) => [row.mark, row.count]));
}

/** JSON has no dates. */
function revived(body: EventBody): EventBody {
  return body.type === "ChildEvent"
    ? { ...body, event: { ...body.event, createdAt: new Date(body.event.createdAt) } }
    : body;
}

export type RunIdentity = Pick<RunEvent, "runId" | "sessionId" | "componentType" | "componentId">;

function eventOf(run: RunIdentity, index: number, { at, ...event }: StoredEvent): RunEvent {
  const { runId, sessionId, componentType, componentId } = run;
  return { ...revived(event), runId, sessionId, componentType, componentId, index, createdAt: new Date(at) };
}

/** What a read gives for an event that was stored as `encoded`. */
export function decodeEvent(run: RunIdentity, index: number, encoded: string): RunEvent {
  return eventOf(run, index, JSON.parse(encoded) as StoredEvent);
}

/** A page ends with whichever comes first. It is all that a reader, however slow, makes the process hold. */
const PAGE_EVENTS = 512;
export const PAGE_BYTES = 256 * 1024;

// A range, as indexes have no gaps. With a LIMIT and stale statistics, each page would sort all the events after it.
const PAGE = `
SELECT index, CASE WHEN size <= $3::bigint THEN body END AS body, size, through FROM (
  SELECT index, body, size, sum(size) OVER (ORDER BY index) AS through FROM (
    SELECT * FROM events WHERE run_id = $1 AND index > $2::bigint AND index <= $2::bigint + ${PAGE_EVENTS}) next
) page WHERE through - size < ${PAGE_BYTES} ORDER BY index`;

interface EventPage {
  events: RunEvent[];
  /** More may be stored. */
  more: boolean;
  /** The size of the next event, if the page ended before it because it is over `maxEventBytes`. */
  nextBytes?: number | undefined;
}

/** The next page of a run's events after `afterIndex`. */
export async function readEvents(
  sql: Sql,
  run: RunIdentity,
  afterIndex: number,
  maxEventBytes = Number.MAX_SAFE_INTEGER,
): Promise<EventPage> {
  type Row = { index: number; body: StoredEvent | null; size: number; through: number };
  const rows = await sql.query<Row>(PAGE, [run.runId, afterIndex, maxEventBytes]);
  const last = rows.at(-1);
  return {
    events: rows.flatMap(({ index, body }) => (body ? eventOf(run, index, body) : [])),
    more: rows.length === PAGE_EVENTS || (last?.through ?? 0) >= PAGE_BYTES,
    nextBytes: last?.body === null ? last.size : undefined,
  };
}

export async function readAllEvents(
  sql: Sql,
  run: RunIdentity,
  wanted: (event: RunEvent) => boolean,
): Promise<RunEvent[]> {
  const all: RunEvent[] = [];
  for (let index = -1; ; ) {
    const { events, more } = await readEvents(sql, run, index);
    all.push(...events.filter(wanted));
    if (!more) return all;
    index += events.length;
  }
}

export interface EventLogState {
  status: RunStatus;
  count: number;
  /** The events have been deleted at the end of their retention. */
  expired: boolean;
}

export async function eventLogState(sql: Sql, runId: string): Promise<EventLogState | undefined> {
  const text = "SELECT status, event_count AS count, expired AND NOT keeps_events AS expired FROM runs WHERE id = $1";
  return (await sql.query<EventLogState>(text, [runId]))[0];
}
