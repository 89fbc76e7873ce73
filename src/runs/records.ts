import type { Sql } from "../db/sql.js";
import { TurnholdError } from "../protocol/errors.js";
import type { Approval, AttachmentInfo, Run, RunFiles, RunStatus, ToolCall } from "../protocol/run.js";
import type { JsonSchema } from "../protocol/turn.js";
import { NO_USAGE } from "../protocol/usage.js";
import type { Operation, WorkspaceSource } from "../protocol/workspace.js";

/** What a run was submitted to. The queue only compares it. */
export interface ComponentKey {
  type: string;
  id: string;
}

/** As `lanes.component` has it. */
export function componentName({ type, id }: ComponentKey): string {
  return `${type}/${id}`;
}

/** `runs.request`: what the caller asked for. */
export interface RunRequest {
  input: string;
  attachments?: AttachmentInfo[] | undefined;
  workspace?: WorkspaceSource | undefined;
  operation?: Operation | undefined;
  metadata?: Record<string, unknown>;
  outputSchema?: JsonSchema;
  idempotencyKey?: string;
  requeuedFrom?: string;
  /** The submitter's OpenTelemetry context, so that the turn's spans join its trace on any replica. */
  trace?: Record<string, string>;
}

/** `runs.result`: what has come of it. Between two attempts it carries the usage, and what came before a pause. */
export type RunResult = RunFiles &
  Pick<
    Run,
    | "content"
    | "output"
    | "tools"
    | "pendingApprovals"
    | "approvals"
    | "usage"
    | "model"
    | "error"
    | "cancellationStage"
    | "metadata"
  >;

/** An element of `runs.answers`. It holds the call as it was shown, since a guest could ask again with other arguments. */
export interface Answer extends Approval {
  call: ToolCall;
}

export const EMPTY_RESULT: Readonly<RunResult> = { content: "", tools: [], usage: NO_USAGE, metadata: {} };

/** Where a run stands. Every transaction locks in this order: session, lane, run. */
export interface RunPlace {
  sessionId: string;
  laneId: string;
  runId: string;
}

export function runNotFound(runId: string): TurnholdError {
  return new TurnholdError("run_not_found", `There is no run ${runId}. Check the id, the agent and the database.`);
}

/** A row as the rest of the code wants it: a column that is null is a field that is absent. */
export function withoutNulls<Shape>(row: object): Shape {
  return Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null && value !== undefined)) as Shape;
}

const RUNS = `
SELECT r.id AS "runId", r.session_id AS "sessionId", r.seq AS "sessionSeq", s.component_id AS "agentId",
  s.user_id AS "userId", r.status, r.request, r.result, r.attempt AS attempts, nullif(r.rewound, false) AS rewound,
  r.created_at AS "createdAt",
  r.started_at AS "startedAt", r.finished_at AS "finishedAt",
  CASE WHEN r.status = 'PENDING' THEN (SELECT nullif(head_run_id, r.id) FROM lanes WHERE id = r.lane_id) END AS "waitingOn"
FROM runs r JOIN sessions s ON s.id = r.session_id`;

interface RunRow {
  request: RunRequest;
  result: RunResult | null;
}

export function runOf({ request, result: stored, ...columns }: RunRow): Run {
  const result = stored ?? structuredClone(EMPTY_RESULT);
  const { input, attachments, requeuedFrom, operation } = request;
  const metadata = { ...request.metadata, ...result.metadata };
  return withoutNulls({
    ...columns,
    kind: operation?.kind ?? "turn",
    input,
    attachments,
    ...result,
    metadata,
    requeuedFrom,
  });
}

export async function readRun(sql: Sql, runId: string): Promise<Run | undefined> {
  const [row] = await sql.query<RunRow>(`${RUNS} WHERE r.id = $1`, [runId]);
  return row && runOf(row);
}

export interface RunFilter {
  sessionId: string;
  status?: RunStatus | undefined;
  createdAfter?: Date | undefined;
  createdBefore?: Date | undefined;
}

/** A session's runs, the oldest first. */
export async function listRuns(sql: Sql, filter: RunFilter): Promise<Run[]> {
  const rows = await sql.query<RunRow>(
    `${RUNS} WHERE r.session_id = $1 AND r.status = coalesce($2, r.status)
       AND r.created_at BETWEEN coalesce($3, '-infinity'::timestamptz) AND coalesce($4, 'infinity'::timestamptz)
     ORDER BY r.seq`,
    [filter.sessionId, filter.status, filter.createdAfter, filter.createdBefore],
  );
  return rows.map(runOf);
}
