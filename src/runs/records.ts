import type { Sql } from "../db/sql.js";
import { TurnholdError } from "../protocol/errors.js";
import type { Approval, AttachmentInfo, ComponentType, Run, RunFiles, RunStatus, ToolCall } from "../protocol/run.js";
import type { StepInfo, StepResult } from "../protocol/step.js";
import type { JsonSchema } from "../protocol/turn.js";
import { NO_USAGE } from "../protocol/usage.js";
import type { Operation, WorkspaceSource } from "../protocol/workspace.js";

/** What a run was submitted to. The queue only compares it. */
export interface ComponentKey {
  type: ComponentType;
  id: string;
}

/** What the runs of a component that is defined in code are served by. */
export function componentName({ type, id }: ComponentKey): string {
  return `${type}/${id}`;
}

/** What a child is served by. No worker serves it: only its parent's attempt knows the component, and claims it by id. */
export const CHILD = "child";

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
  /** What a resolver needs to build the component again on any replica. The queue only stores it. */
  scope?: unknown;
  child?: { name: string; step?: StepInfo | undefined };
  /** The submitter's OpenTelemetry context, so that the turn's spans join its trace on any replica. */
  trace?: Record<string, string>;
}

/** One of a run's `pendingApprovals` that stands for a call of its child's. */
export interface Delegated {
  id: string;
  childRunId: string;
  childCallId: string;
}

/** `runs.result`: what has come of it. Between two attempts it carries the usage, and what came before a pause. */
export type RunResult = RunFiles & { delegated?: Delegated[] | undefined } & Pick<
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
SELECT r.id AS "runId", r.session_id AS "sessionId", r.seq AS "sessionSeq", s.component_type AS "componentType",
  s.component_id AS "componentId", r.parent_run_id AS "parentRunId", r.has_children AS "hasChildren",
  s.user_id AS "userId", r.status, r.request, r.result, r.attempt AS attempts, nullif(r.rewound, false) AS rewound,
  r.created_at AS "createdAt",
  r.started_at AS "startedAt", r.finished_at AS "finishedAt",
  CASE WHEN r.status = 'PENDING' THEN (SELECT nullif(head_run_id, r.id) FROM lanes WHERE id = r.lane_id) END AS "waitingOn"
FROM runs r JOIN sessions s ON s.id = r.session_id`;

interface RunRow {
  hasChildren?: boolean;
  request: RunRequest;
  result: RunResult | null;
}

export function runOf({ request, result: stored, hasChildren: _, ...columns }: RunRow): Run {
  const result = stored ?? { ...EMPTY_RESULT, tools: [], usage: { ...NO_USAGE } };
  const { input, attachments, requeuedFrom, operation, child } = request;
  const metadata = { ...request.metadata, ...result.metadata };
  return withoutNulls({
    ...columns,
    kind: operation?.kind ?? "turn",
    input,
    attachments,
    ...result,
    delegated: undefined,
    metadata,
    requeuedFrom,
    componentName: child?.name,
    step: child?.step,
  });
}

/** The runs of these rows, with their steps and all their descendants. A plain agent's run costs no further query. */
async function runsOf(sql: Sql, rows: RunRow[]): Promise<Run[]> {
  const runs = rows.map(runOf);
  const byId = (some: Run[]): Map<string | undefined, Run> => new Map(some.map((run) => [run.runId, run]));
  const parents = byId(runs.filter((_, at) => rows[at]?.hasChildren));
  const workflows = byId(runs.filter(({ componentType }) => componentType === "workflow"));
  if (parents.size > 0) {
    const text = `${RUNS} WHERE r.parent_run_id = ANY($1::uuid[]) ORDER BY r.created_at`;
    for (const parent of parents.values()) parent.children = [];
    for (const child of await runsOf(sql, await sql.query<RunRow>(text, [[...parents.keys()]])))
      parents.get(child.parentRunId)?.children?.push(child);
  }
  if (workflows.size > 0) {
    const text = "SELECT run_id AS id, value FROM journal WHERE run_id = ANY($1::uuid[]) AND is_step ORDER BY position";
    for (const workflow of workflows.values()) workflow.steps = [];
    for (const { id, value } of await sql.query<{ id: string; value: StepResult }>(text, [[...workflows.keys()]]))
      workflows.get(id)?.steps?.push(value);
  }
  return runs;
}

export async function readRun(sql: Sql, runId: string): Promise<Run | undefined> {
  return (await runsOf(sql, await sql.query<RunRow>(`${RUNS} WHERE r.id = $1`, [runId])))[0];
}

export interface RunFilter {
  sessionId: string;
  status?: RunStatus | undefined;
  createdAfter?: Date | undefined;
  createdBefore?: Date | undefined;
  /** Only so many of the newest. */
  limit?: number | undefined;
}

/** A session's runs, the oldest first. */
export async function listRuns(sql: Sql, filter: RunFilter): Promise<Run[]> {
  const rows = await sql.query<RunRow>(
    `${RUNS} WHERE r.session_id = $1 AND r.status = coalesce($2, r.status)
       AND r.created_at BETWEEN coalesce($3, '-infinity'::timestamptz) AND coalesce($4, 'infinity'::timestamptz)
     ORDER BY r.seq DESC LIMIT $5`,
    [filter.sessionId, filter.status, filter.createdAfter, filter.createdBefore, filter.limit],
  );
  return runsOf(sql, rows.reverse());
}
