import type { Failure } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { ComponentType } from "../core/run.js";
import type { WorkspaceSource } from "../core/workspace.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { encodeEvent } from "./event-log.js";
import { type AnsweredCall, CHILD, type RunPlace, type RunRequest, type RunResult } from "./records.js";

/** What a worker is prepared to run. Components are named as in `runs.served_by`. */
export interface Interest {
  /** A server takes any run of these. */
  components: string[];
  /** Runs that a caller in this process is waiting on. */
  runIds: string[];
  /** Their sessions. A run of the same component ahead of them is taken only once its own process has evidently gone. */
  sessions: { sessionId: string; component: string }[];
  /** The components, of all the above, whose turns count as touching the outside from their very start. */
  uncontained: string[];
  /** Some of `runIds` are children. */
  hasChildren: boolean;
  /** Of all the above, what an outage keeps this process from executing: by component or by run id, the reason. */
  blocked?: Record<string, Failure> | undefined;
}

/** The lease on a lane, and the run at its head. */
export interface Claim extends RunPlace {
  fence: number;
  /** The lease had lapsed in mid-attempt. That attempt has to be settled; a new one is an ordinary claim. */
  takeover: boolean;
  /** What the run is served by. */
  component: string;
  componentType: ComponentType;
  componentId: string;
  userId: string | null;
  /** What the turn starts from: a checkpoint in a sandbox, or a conversation on the host. */
  checkpointId: string | null;
  nativeId: string | null;
  workspace: WorkspaceSource | null;
  request: RunRequest;
  result: RunResult | null;
  /** What an earlier attempt saved, at a pause or a savepoint, and the answers that the latest pause was given. */
  saved: unknown;
  answers: AnsweredCall[] | null;
  interruptRequested: boolean;
  steerCount: number;
  /** The part of its time limit that the turn had used at its savepoint. */
  workedMs: number;
  attempt: number;
  lostAttempts: number;
  failedAttempts: number;
  eventCount: number;
  /** The run's first event, as it was stored, if this claim stored it. */
  started: string | null;
  /** The session may have an awake computer. */
  hasEdits: boolean;
  /** Since the run was submitted. */
  queuedMs: number;
}

const WANTED = `l.ready_at <= now() AND (
  l.component = ANY($1::text[]) AND (
    l.preferred_owner = $5 OR (l.preferred_until > now()) IS NOT TRUE OR l.ready_at <= now() - make_interval(secs => $6))
  OR l.head_run_id = ANY($2::uuid[])
  OR l.session_id || chr(10) || l.component = ANY($3::text[])
    AND (l.owner IS NOT NULL OR l.ready_at <= now() - make_interval(secs => $4)))`;

// A rewind or a keep needs no engine. The operators of json refuse some requests, and a large one is no rewind, so it is not read.
// A run that only looks like one is claimed, and then put back.
const IS_REWIND = `(SELECT CASE WHEN pg_column_size(request) < 4096 THEN request::text ~ '"kind":"(rewind|keep)"' END
  FROM runs WHERE id = l.head_run_id)`;

/** Why a lane is blocked, or null. `blocked` is a parameter. A takeover only settles an attempt, so it never is. */
const reasonText = (blocked: string): string => `CASE WHEN l.owner IS NULL THEN coalesce(
  ${blocked}::jsonb -> l.head_run_id::text,
  CASE WHEN ${blocked}::jsonb ? l.component AND ${IS_REWIND} IS NOT TRUE THEN ${blocked}::jsonb -> l.component END) END`;

/** With no outage the condition is left out, so that it cannot change the plan. */
const claimable = (blocked: string | false): string =>
  blocked ? `${WANTED} AND ${reasonText(blocked)} IS NULL` : WANTED;

// Locking gives a lane as it is now, but its run and session are read as they were when the statement began. So a lane
// whose fence has moved since then is left for the next claim, which the move's own notice brings about.
const claimText = (order: string, hasOutage: boolean): string => `
WITH due AS (
  SELECT id, head_run_id, component, owner IS NOT NULL AS takeover FROM lanes l
  WHERE ${claimable(hasOutage && "$11")} AND ($10::uuid[] IS NULL OR id = ANY($10)) AND fence = (SELECT fence FROM lanes WHERE id = l.id)
  ORDER BY ${order} LIMIT $7 FOR NO KEY UPDATE SKIP LOCKED
), run AS (
  UPDATE runs r SET status = CASE WHEN due.takeover THEN r.status ELSE 'RUNNING' END,
    started_at = coalesce(r.started_at, now()), claimed_at = now(),
    attempt = r.attempt + (NOT due.takeover)::int, event_count = greatest(r.event_count, 1),
    touched_outside = CASE WHEN due.takeover THEN r.touched_outside ELSE due.component = ANY($8::text[]) END
  FROM due WHERE r.id = due.head_run_id
  RETURNING r.*, due.takeover, r.attempt = 1 AND NOT due.takeover AND r.started_at = now() AS is_first
), started AS (
  INSERT INTO events (run_id, index, body) SELECT id, 0, $9 FROM run WHERE is_first
  RETURNING pg_notify(current_schema(), 'events ' || run_id)
)
UPDATE lanes l SET fence = l.fence + 1, owner = $5, ready_at = now() + make_interval(secs => $4),
  waiting = l.waiting - (NOT run.takeover)::int, preferred_owner = NULL, preferred_until = NULL, waiting_for = NULL
FROM run, sessions s WHERE l.id = run.lane_id AND s.id = run.session_id
RETURNING run.id AS "runId", s.id AS "sessionId", l.id AS "laneId", l.fence, run.takeover, l.component, l.has_edits AS "hasEdits",
  s.component_type AS "componentType", s.component_id AS "componentId",
  s.user_id AS "userId", s.checkpoint_id AS "checkpointId", s.native_id AS "nativeId",
  s.workspace, run.request, run.result, run.saved, run.answers,
  run.interrupt_requested AS "interruptRequested", run.steer_count AS "steerCount", run.worked_ms AS "workedMs",
  run.attempt, run.lost_attempts AS "lostAttempts", run.failed_attempts AS "failedAttempts",
  CASE WHEN run.is_first THEN $9::json::text END AS started,
  run.event_count AS "eventCount", (extract(epoch FROM now() - run.created_at) * 1000)::float AS "queuedMs"`;

const withinUserLimitText = (order: string, hasOutage: boolean): string => `
SELECT id FROM (
  SELECT id, user_id, ready_at, component, row_number() OVER (PARTITION BY user_id ORDER BY ${order}) AS place FROM lanes l
  WHERE ${claimable(hasOutage && "$9")}
) due LEFT JOIN (
  SELECT user_id, count(*) AS running FROM lanes
  WHERE ready_at > now() AND owner IS NOT NULL AND lent_fence IS DISTINCT FROM fence GROUP BY user_id
) busy USING (user_id)
WHERE user_id IS NULL OR place + coalesce(running, 0) <= $8 ORDER BY ${order} LIMIT $7`;

const statementsFor = (order: string, hasOutage: boolean): { claim: string; withinUserLimit: string } => ({
  claim: claimText(order, hasOutage),
  withinUserLimit: withinUserLimitText(order, hasOutage),
});

const statements = (order: string) => ({ usual: statementsFor(order, false), outage: statementsFor(order, true) });

const OLDEST_FIRST = statements("ready_at");
// Otherwise every parent in the queue would be started, only to lend its slot to the next. No index gives this order.
const CHILDREN_FIRST = statements(`component <> '${CHILD}', ready_at`);

function wantedValues(db: Database, { components, runIds, sessions }: Interest, settings: QueueSettings): unknown[] {
  // No id holds a line break.
  const pairs = sessions.map(({ sessionId, component }) => `${sessionId}\n${component}`);
  return [components, runIds, pairs, settings.leaseSeconds, db.replicaId, settings.headStartSeconds];
}

/** jsonb refuses a NUL and an unpaired surrogate, which a service's own words could hold. */
const blockedJson = (blocked: Interest["blocked"] = {}): string =>
  JSON.stringify(blocked, (_, value) =>
    typeof value === "string" ? value.replaceAll("\0", "").toWellFormed() : value,
  );

/** Leases up to `limit` lanes, and stores `RunStarted` for each run that has not been started before. */
export function claim(db: Database, interest: Interest, settings: QueueSettings, limit: number): Promise<Claim[]> {
  const wanted = [...wantedValues(db, interest, settings), limit];
  const text = (interest.hasChildren ? CHILDREN_FIRST : OLDEST_FIRST)[interest.blocked ? "outage" : "usual"];
  const blocked = interest.blocked ? [blockedJson(interest.blocked)] : [];
  const take = (sql: Sql, laneIds?: string[]): Promise<Claim[]> =>
    sql.query<Claim>(text.claim, [
      ...wanted,
      interest.uncontained,
      encodeEvent({ type: "RunStarted" }),
      laneIds,
      ...blocked,
    ]);
  if (settings.maxRunningPerUser === 0) return take(db);
  return db.transaction(async (tx) => {
    // Replicas claim in turn, or two could each give a user their last slot.
    await tx.query("SELECT pg_advisory_xact_lock(hashtextextended(current_schema(), 3))");
    const allowed = await tx.query<{ id: string }>(text.withinUserLimit, [
      ...wanted,
      settings.maxRunningPerUser,
      ...blocked,
    ]);
    const laneIds = allowed.map(({ id }) => id);
    return laneIds.length === 0 ? [] : take(tx, laneIds);
  });
}

/** Says of the runs that have waited a while that they only lack a slot, so that they are not failed as unclaimed. */
export async function markWanted(
  db: Database,
  interest: Interest,
  settings: QueueSettings,
  afterSeconds: number,
): Promise<void> {
  await db.query(
    `UPDATE lanes SET wanted_at = now() WHERE id IN (
       SELECT id FROM lanes l WHERE ${claimable("$8")} AND ready_at < now() - make_interval(secs => $7)
       FOR NO KEY UPDATE SKIP LOCKED)`,
    [...wantedValues(db, interest, settings), afterSeconds, blockedJson(interest.blocked)],
  );
}

const MARK_BLOCKED = `
WITH wanted AS (SELECT id, head_run_id, fence, waiting_for, ${reasonText("$7")} AS reason FROM lanes l WHERE ${WANTED}),
changed AS (
  SELECT l.id, w.reason FROM lanes l JOIN wanted w ON w.id = l.id AND w.fence = l.fence
  WHERE w.waiting_for::text IS DISTINCT FROM w.reason::text AND (w.waiting_for IS NULL OR w.reason IS NULL OR $8)
  FOR NO KEY UPDATE OF l SKIP LOCKED
), marked AS (UPDATE lanes l SET waiting_for = reason::json FROM changed WHERE l.id = changed.id)
SELECT head_run_id AS "runId" FROM wanted WHERE reason IS NOT NULL`;

/**
 * Stores why each blocked run waits, and clears that of the others. Resolves with the blocked ones. Only with `reword`
 * does it replace a reason, or two replicas with an outage each would do so for ever.
 */
export async function markBlocked(
  db: Database,
  interest: Interest,
  settings: QueueSettings,
  reword: boolean,
): Promise<string[]> {
  const values = [...wantedValues(db, interest, settings), blockedJson(interest.blocked), reword];
  return (await db.query<{ runId: string }>(MARK_BLOCKED, values)).map(({ runId }) => runId);
}
