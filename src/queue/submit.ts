import { digest } from "../core/digest.js";
import { messageOf, persistenceFailed, systemCodeOf, TurnholdError } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Database } from "../db/database.js";
import { SCHEMA_VERSION } from "../db/migration-list.js";
import type { Sql } from "../db/sql.js";
import { attachSql, withJoined } from "./attachments.js";
import { CHILD, type ComponentKey, componentName, type FactoryInput, type RunRequest } from "./records.js";
import { defaultNameColumns } from "./session-name.js";
import { uploadIdsOf } from "./uploads.js";

export interface Submission {
  runId: string;
  sessionId: string;
  userId?: string | undefined;
  /** Refuse with `session_not_found` rather than create the session. */
  requireSession?: boolean | undefined;
  component: ComponentKey;
  /** The key of the resolver that builds the component from `request.scope`. Default: it is defined in code. */
  servedBy?: string | undefined;
  request: RunRequest;
  /** For a factory's run. One that the caller gave replaces the session's; any other only fills its place. */
  factoryInput?: { value: FactoryInput; isGiven: boolean } | undefined;
  /** The bytes of `request.attachments`. */
  attachments?: Uint8Array[] | undefined;
  /** All that the caller sent besides the key. A retry must send the same. */
  sent?: unknown;
  /** The component needs its runs one at a time, whatever `queuePerSession` says. */
  serial: boolean;
  /** The run's events outlive the retention. */
  keepsEvents: boolean;
  /** What else is stored, in the same transaction. */
  alongWith?: ((tx: Sql) => Promise<void>) | undefined;
}

const UNIQUE_VIOLATION = "23505";
const LIMIT_PASSED = "TH002";
/** A table, column or function of ours is not there. */
const SCHEMA_CHANGED = ["42P01", "42703", "42883"];

// One statement, so that no lock is held across a round trip. The session's row lock hands out the sequence number.
// Where there can be edits it skips one, which is for an edit that commits while the run waits.
// An environment's session, which is its own parent, takes no run after its build.
// A session that must exist is locked by the check itself: one that was being deleted would otherwise be made anew.
const SUBMIT = `
WITH session AS (
  INSERT INTO sessions AS s (id, component_type, component_id, user_id, name, plain_name, last_seq, workspace, parent_id, factory_input)
  SELECT $2::text, $3::text, $4::text, $5::text, $6::json, $7::text, 1, $18::json, $22::text, $25::json
  WHERE NOT $24 OR EXISTS (SELECT FROM sessions WHERE id = $2 FOR NO KEY UPDATE)
  ON CONFLICT (id) DO UPDATE SET last_seq = s.last_seq + 1 + (SELECT count(*) FROM lanes WHERE session_id = $2 AND has_edits),
    updated_at = now(), component_id = $4,
    name = coalesce(s.name, excluded.name), plain_name = coalesce(s.plain_name, excluded.plain_name),
    factory_input = CASE WHEN $26 THEN excluded.factory_input ELSE coalesce(s.factory_input, excluded.factory_input) END,
    workspace = CASE WHEN s.checkpoint_id IS NULL THEN coalesce(excluded.workspace, s.workspace) ELSE s.workspace END
    WHERE s.component_type = $3 AND coalesce(s.component_id, $4) = $4 AND s.user_id IS NOT DISTINCT FROM $5
      AND ($22::text IS NULL OR s.parent_id = $22)
      AND (s.parent_id IS DISTINCT FROM s.id OR s.last_seq = 0)
  RETURNING id, last_seq
), lane AS (
  INSERT INTO lanes AS l (session_id, shared, component, user_id, waiting, head_run_id, ready_at)
  SELECT id, nullif($8, false), $9, $5, 1, $1, now() FROM session
  ON CONFLICT (session_id, shared) DO UPDATE
    SET waiting = l.waiting + 1, head_run_id = coalesce(l.head_run_id, $1),
        component = CASE WHEN l.head_run_id IS NULL THEN $9 ELSE l.component END,
        ready_at = CASE WHEN l.head_run_id IS NULL THEN now() ELSE l.ready_at END
  RETURNING id, head_run_id, owner IS NULL AND ready_at IS NOT NULL AS unclaimed
), run AS (
  INSERT INTO runs (id, session_id, lane_id, seq, request, idempotency, fingerprint, keeps_events, served_by, parent_run_id)
  SELECT $1, session.id, lane.id, session.last_seq, $10, $11, $12, $13, $9, $23 FROM session, lane
  RETURNING id, seq, created_at
), ${attachSql({ bytes: "$19", uploadId: "$27", sizes: "$20", firstPosition: "0" })}, uploaded AS (
  UPDATE uploads SET run_id = run.id FROM run WHERE uploads.id = ANY($21::uuid[])
)
SELECT run.seq AS "sessionSeq", run.created_at AS "createdAt", nullif(lane.head_run_id, $1) AS "waitingOn", lane.unclaimed,
  admit_run($2, $5, $14, $15, $16, $17), CASE WHEN lane.head_run_id = $1 THEN pg_notify(current_schema(), 'ready') END
FROM lane, run`;

/** A new run's place in its session. */
export interface Placed {
  sessionSeq: number;
  createdAt: Date;
  waitingOn: string | null;
  /** The lane's head, which may be an earlier run, waits for a worker. */
  unclaimed: boolean;
}

interface Terms {
  schemaVersion: number;
  /** Without them, the queue's limits do not apply. */
  settings?: QueueSettings;
  key?: Buffer | undefined;
  fingerprint?: Buffer | undefined;
  parent?: { sessionId: string; runId: string };
}

/** Undefined if the session is another's, or must exist and does not. */
async function insert(sql: Sql, submission: Submission, terms: Terms): Promise<Placed | undefined> {
  const {
    runId,
    sessionId,
    userId,
    component,
    request,
    attachments = [],
    serial,
    keepsEvents,
    factoryInput,
  } = submission;
  const { schemaVersion, settings, key, fingerprint, parent } = terms;
  const servedBy = parent ? CHILD : (submission.servedBy ?? componentName(component));
  const names = request.operation ? [null, null] : defaultNameColumns(request.input);
  // A child's parent has been admitted, and must not fail half-way because others have filled the queue since.
  const limits =
    parent || !settings ? [0, 0, 0] : [settings.maxQueueDepth, settings.maxQueuedPerSession, settings.maxQueuedPerUser];
  const [placed] = await withJoined(sql, attachments, (joined) =>
    sql.query<Placed>(SUBMIT, [
      ...[runId, sessionId, component.type, component.id, userId, ...names],
      ...[
        serial || (settings?.queuePerSession ?? false),
        servedBy,
        JSON.stringify(request),
        key,
        fingerprint,
        keepsEvents,
      ],
      ...[schemaVersion, ...limits, request.workspace && JSON.stringify(request.workspace)],
      // As one value, which the driver sends as it is. An array of them would go as text, at twice the size.
      ...[joined.bytes, attachments.map(({ length }) => length), uploadIdsOf(request)],
      ...[parent?.sessionId, parent?.runId, submission.requireSession ?? false],
      ...[factoryInput && JSON.stringify(factoryInput.value), factoryInput?.isGiven ?? false, joined.uploadId],
    ]),
  );
  return placed;
}

/** Stores a run whose message has been accepted before. `tx` holds its session's lock. */
export async function submitAdmitted(tx: Sql, submission: Submission): Promise<void> {
  if (!(await insert(tx, submission, { schemaVersion: SCHEMA_VERSION }))) throw sessionOfAnother(submission.sessionId);
}

/** Stores a child unless it is there already. `tx` holds its parent's locks, so nobody else can be storing it. */
export async function submitChild(
  tx: Sql,
  submission: Submission,
  terms: Required<Pick<Terms, "schemaVersion" | "settings" | "parent">>,
): Promise<void> {
  const text =
    "UPDATE runs SET has_children = true WHERE id = $1 AND NOT EXISTS (SELECT FROM runs WHERE id = $2) RETURNING id";
  if ((await tx.query(text, [terms.parent.runId, submission.runId])).length === 0) return;
  const placed = await insert(tx, submission, terms).catch((error) => Promise.reject(refusal(error, terms.settings)));
  if (!placed) throw sessionOfAnother(submission.sessionId);
}

/**
 * Stores a run at the back of its session's lane, creating the session if need be. If its key has been used for the
 * same request, or an earlier try at this very submission did commit, it gives that run's id instead.
 */
export async function submit(db: Database, submission: Submission, settings: QueueSettings): Promise<Placed | string> {
  const { runId, sessionId, userId, component, request, sent } = submission;
  const key = storedKey(userId, request.idempotencyKey);
  const fingerprint = key && digest([component, sent ?? null]);
  let clashed = false;
  try {
    const store = async (sql: Sql): Promise<Placed | undefined> => {
      const stored = await insert(sql, submission, { schemaVersion: db.schemaVersion, settings, key, fingerprint });
      if (stored) await submission.alongWith?.(sql);
      return stored;
    };
    const placed = await (submission.alongWith ? db.transaction(store) : store(db));
    if (placed) return placed;
  } catch (error) {
    clashed = systemCodeOf(error) === UNIQUE_VIOLATION;
    if (!clashed) throw refusal(error, settings);
  }

  const [earlier] = await db.query<{ id: string; same: boolean }>(
    "SELECT id, id = $1 OR fingerprint = $3 AS same FROM runs WHERE id = $1 OR idempotency = $2",
    [runId, key, fingerprint],
  );
  if (earlier?.same) return earlier.id;
  if (earlier) {
    const message =
      "This idempotency key was used for another agent, session, message, attachments or options. Use a new key.";
    throw new TurnholdError("idempotency_conflict", message);
  }
  // The run that held the key has expired or been deleted in the meantime.
  if (clashed && key) return submit(db, submission, settings);
  throw submission.requireSession ? noSessionToContinue(sessionId) : sessionOfAnother(sessionId);
}

/** The same for a session that is not there and for another's, so that it tells nothing of the latter. */
export function noSessionToContinue(sessionId: string): TurnholdError {
  return new TurnholdError(
    "session_not_found",
    `There is no session "${sessionId}" to continue: it has been deleted, was never begun, or is another agent's or user's. Check the id, or begin a new session.`,
  );
}

export function sessionOfAnother(sessionId: string): TurnholdError {
  return new TurnholdError(
    "session_not_found",
    `Session "${sessionId}" belongs to another agent or user. Use the ones that began it, or another session id.`,
  );
}

function refusal(error: unknown, settings: QueueSettings): TurnholdError {
  const code = systemCodeOf(error) ?? "";
  if (code === LIMIT_PASSED) {
    const limit = messageOf(error) as keyof QueueSettings;
    return new TurnholdError(
      "queue_full",
      `Too many runs are waiting (queue.${limit} is ${settings[limit]}). Try again later.`,
    );
  }
  if (SCHEMA_CHANGED.includes(code)) {
    const message =
      "The schema has been changed, or migrated by a newer turnhold, since this process opened it. Upgrade or restart it.";
    return new TurnholdError("schema_incompatible", message, { cause: error });
  }
  return persistenceFailed("the run", error);
}

/** Each user has keys of their own. */
function storedKey(userId: string | undefined, key: string | undefined): ReturnType<typeof digest> | undefined {
  return key === undefined ? undefined : digest([userId ?? null, key]);
}

export async function isKeyUsed(sql: Sql, userId: string | undefined, key: string | undefined): Promise<boolean> {
  return (await sql.query("SELECT FROM runs WHERE idempotency = $1", [storedKey(userId, key)])).length > 0;
}
