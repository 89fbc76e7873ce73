import { randomUUID } from "node:crypto";
import type { ForkOrigin } from "../core/history.js";
import type { RunMetadata, RunStatus } from "../core/run.js";
import { NO_USAGE } from "../core/usage.js";
import type { Sql } from "../db/sql.js";
import { LINEAGE } from "./timeline.js";

const RUNS_AT_ONCE = 100;

/**
 * Keeps the parent from committing, and from being deleted, until the fork's own holds are committed. No collector
 * can then see a moment at which an object of the fork has no hold.
 */
export async function lockParent(tx: Sql, sessionId: string): Promise<void> {
  await tx.query("SELECT FROM sessions WHERE id = $1 FOR SHARE", [sessionId]);
}

const RENAMED = "WITH renamed AS (SELECT * FROM unnest($3::uuid[], $4::uuid[]) ids (old, new))";

// Rows are copied under their new ids. Only those of the lineage, and their bases, have one. A draft becomes a turn.
const COPY = `${RENAMED}, checkpoint AS (
  INSERT INTO checkpoints (id, session_id, run_id, kind, parent_id, base_id, family, format, root, conversation, services, bytes, entries, created_at)
  SELECT own.new, $2, coalesce(run.new, run_id), replace(kind, 'draft', 'turn'), parent.new, base.new, family, format, root, conversation, services, bytes, entries, created_at
  FROM checkpoints JOIN renamed own ON own.old = id LEFT JOIN renamed run ON run.old = run_id
    LEFT JOIN renamed parent ON parent.old = parent_id LEFT JOIN renamed base ON base.old = base_id
  WHERE session_id = $1 ORDER BY seq
), held AS (
  INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
  SELECT new, position, segment_id, used, used_bytes FROM checkpoint_segments JOIN renamed ON old = checkpoint_id
), commit AS (
  INSERT INTO commits (id, session_id, run_id, kind, from_id, to_id)
  SELECT own.new, $2, coalesce(run.new, run_id), kind, parent.new, own.new
  FROM (
    SELECT id, run_id, kind, from_id FROM commits WHERE session_id = $1
    UNION ALL SELECT id, run_id, 'turn', parent_id FROM checkpoints WHERE session_id = $1 AND kind = 'draft'
  ) step JOIN renamed own ON own.old = id LEFT JOIN renamed run ON run.old = run_id
    LEFT JOIN renamed parent ON parent.old = from_id
), attached AS (
  INSERT INTO attachments (run_id, position, bytes) SELECT new, position, bytes FROM attachments JOIN renamed ON old = run_id
), steer AS (
  INSERT INTO steers (run_id, number, id, body) SELECT new, number, id, body FROM steers JOIN renamed ON old = run_id
), output AS (
  INSERT INTO outputs (run_id, position, path, media_type, size, entry)
  SELECT new, position, path, media_type, size, entry FROM outputs JOIN renamed ON old = run_id
), output_held AS (
  INSERT INTO output_segments (run_id, family, position, segment_id, used, used_bytes)
  SELECT new, family, position, segment_id, used, used_bytes FROM output_segments JOIN renamed ON old = run_id
), call AS (
  INSERT INTO tool_calls (run_id, key, body) SELECT new, key, body FROM tool_calls JOIN renamed ON old = run_id
)
UPDATE sessions fork SET workspace = parent.workspace, announces = parent.announces, checkpoint_id = $5, last_seq = $6, forked_from = $7,
  factory_input = factory_input_of($1),
  -- Not the summary, which may tell of turns that the fork does not have.
  details = json_with(parent.details, '{"summary":null}')
FROM sessions parent WHERE parent.id = $1 AND fork.id = $2`;

// As runs past their retention: no jobs, and with no events. A run whose draft the fork begins from has now committed it.
const COPY_RUNS = `
INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, attempt, event_count, keeps_events, expired,
  served_by, steer_count, created_at, started_at, finished_at)
SELECT copy.id, $1, lane_id, copy.seq, 'COMPLETED', json_with(request, '{"idempotencyKey":null,"trace":null,"requeuedFrom":null,"draftOf":null}'),
  json_with(result, copy.changes), attempt - handovers, event_count, false, true, served_by, steer_count, created_at, started_at, finished_at
FROM unnest($2::uuid[], $3::uuid[], $4::bigint[], $5::json[]) copy (old, id, seq, changes)
  JOIN runs ON runs.id = old`;

interface StoredRun {
  id: string;
  status: RunStatus;
  metadata: RunMetadata;
}

/**
 * Numbers them as they are given, since an edit may have a higher number than a run that committed after it. Requests
 * and results can be large, so they never leave Postgres.
 */
async function copyRuns(
  tx: Sql,
  { parentId, forkId }: Fork,
  runIds: string[],
  renamed: ReadonlyMap<string, string>,
): Promise<void> {
  for (let done = 0; done < runIds.length; done += RUNS_AT_ONCE) {
    const runs = await tx.query<StoredRun>(
      "SELECT id, status, json_field(result, 'metadata') AS metadata FROM runs WHERE id = ANY ($1) ORDER BY array_position($1, id)",
      [runIds.slice(done, done + RUNS_AT_ONCE)],
    );
    // The tokens were spent once, and stay on the parent's run.
    const changesTo = ({ id, status, metadata: stored }: StoredRun): object => {
      const { sandbox: was } = stored;
      const sandbox = was && { ...was, checkpointId: renamed.get(was.checkpointId), storedBytes: 0 };
      const metadata = { ...stored, sandbox, forkedFrom: { sessionId: parentId, runId: id } };
      const asKept = status !== "COMPLETED" && { stopReason: "interrupted", error: null, cancellationStage: null };
      return { usage: NO_USAGE, metadata, followedBy: null, ...asKept };
    };
    await tx.query(COPY_RUNS, [
      forkId,
      runs.map(({ id }) => id),
      runs.map(({ id }) => renamed.get(id)),
      runs.map((_, at) => done + at + 1),
      runs.map((run) => JSON.stringify(changesTo(run))),
    ]);
  }
}

export interface Fork {
  parentId: string;
  /** A session that this transaction has just created. */
  forkId: string;
  checkpointId: string | null;
}

/** Gives a new session all that led to one of a locked parent's checkpoints: runs, checkpoints and outputs, but no bytes. */
export async function copyLineage(tx: Sql, fork: Fork): Promise<void> {
  const { parentId, forkId, checkpointId } = fork;
  const [draft] = await tx.query<{ id: string; runId: string; followed: string | null }>(
    `SELECT id, run_id AS "runId", parent_id AS followed FROM checkpoints WHERE id = $1 AND kind = 'draft'`,
    [checkpointId],
  );
  const steps = await tx.query<{ id: string; runId: string | null }>(
    `WITH ${LINEAGE} SELECT id, CASE WHEN kind <> 'setup' THEN run_id END AS "runId", distance FROM lineage
     UNION ALL SELECT id, NULL, NULL FROM checkpoints WHERE session_id = $1 AND kind = 'base' AND (base_id IS NULL OR id IN (
       SELECT base_id FROM checkpoints WHERE session_id = $1 AND (id = $3 OR id IN (SELECT id FROM lineage))))
     ORDER BY distance DESC`,
    [parentId, draft ? draft.followed : checkpointId, checkpointId],
  );
  if (draft) steps.push(draft);
  const runIds = steps.flatMap(({ runId }) => runId ?? []);
  const renamed = new Map([...steps.map(({ id }) => id), ...runIds].map((id) => [id, randomUUID()]));
  await copyRuns(tx, fork, runIds, renamed);
  const origin: ForkOrigin = { sessionId: parentId, runId: runIds.at(-1) };
  await tx.query(COPY, [
    ...[parentId, forkId, [...renamed.keys()], [...renamed.values()]],
    ...[checkpointId && renamed.get(checkpointId), runIds.length, JSON.stringify(origin)],
  ]);
}
