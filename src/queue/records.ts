import type { RunChoices } from "../core/choices.js";
import type { Failure } from "../core/errors.js";
import { TurnholdError } from "../core/errors.js";
import type {
  Approval,
  AttachmentInfo,
  ComponentType,
  Draft,
  PendingApproval,
  Run,
  RunFiles,
  Steer,
} from "../core/run.js";
import type { StepInfo, StepResult } from "../core/step.js";
import type { JsonSchema } from "../core/turn.js";
import { NO_USAGE } from "../core/usage.js";
import type { Operation, WorkspaceSource } from "../core/workspace.js";
import { type RowReader, sizeSql, totalSize } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { type KeptCall, wholeCalls } from "./tool-calls.js";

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

/** What an edit is served by. No worker serves it. */
export const EDIT = "edit";

/** SQL for a row of `runs`. Nobody submits an edit, so it is no job, no message, and not how its session stands. */
export const SUBMITTED_RUN = `served_by IS DISTINCT FROM '${EDIT}'`;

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
  steeredFrom?: string;
  /** The run whose draft this one goes on from. */
  draftOf?: string | undefined;
  choices?: RunChoices | undefined;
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

/** `runs.result`: what has come of it. Between two attempts it carries the usage, what came before a pause, and as `setback` why the last one ended. */
export type RunResult = RunFiles & {
  tools: KeptCall[];
  delegated?: Delegated[] | undefined;
  setback?: Failure | undefined;
  steersRead?: SteersRead | undefined;
} & Pick<
    Run,
    | "content"
    | "output"
    | "pendingApprovals"
    | "approvals"
    | "plan"
    | "todos"
    | "push"
    | "sync"
    | "exec"
    | "followedBy"
    | "unfinishedSteps"
    | "usage"
    | "model"
    | "error"
    | "cancellationStage"
    | "stopReason"
    | "metadata"
  >;

/** By the id of each steer that the model has read: how many calls had begun then. */
export type SteersRead = Record<string, number>;

/** What a pause asks. */
export type PauseRequest = Pick<RunResult, "delegated"> & { pendingApprovals: PendingApproval[] };

/** An element of `runs.answers`. It holds the call as it was shown, since a guest could ask again with other arguments. */
export interface AnsweredCall extends Approval {
  call: PendingApproval;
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

export const RUN_COLUMNS = `r.id AS "runId", r.session_id AS "sessionId", r.seq AS "sessionSeq",
  s.component_type AS "componentType", s.component_id AS "componentId", r.parent_run_id AS "parentRunId",
  s.user_id AS "userId", r.status, r.attempt - r.handovers AS attempts, nullif(r.rewound, false) AS rewound,
  r.created_at AS "createdAt", r.started_at AS "startedAt", r.finished_at AS "finishedAt",
  CASE WHEN r.status = 'PENDING' THEN (SELECT nullif(head_run_id, r.id) FROM lanes WHERE id = r.lane_id) END AS "waitingOn",
  CASE WHEN r.status = 'PENDING' THEN (SELECT waiting_for FROM lanes WHERE id = r.lane_id) END AS "waitingFor"`;

export const RUN_TABLES = "runs r JOIN sessions s ON s.id = r.session_id";

const runsText = (result: string): string =>
  `SELECT ${RUN_COLUMNS}, r.has_children AS "hasChildren", r.request, ${result} AS result,
     CASE WHEN r.status IN ('ERROR', 'CANCELLED') AND r.saved IS NOT NULL THEN draft_of(r.id) END AS draft,
     CASE WHEN r.steer_count > 0 THEN (SELECT json_agg(body ORDER BY number) FROM steers WHERE run_id = r.id) END AS steers
   FROM ${RUN_TABLES}`;

const RUNS = runsText("r.result");
const OUTLINES = runsText(`CASE WHEN r.result IS NOT NULL THEN json_with(r.result, '{"tools":[]}') END`);

interface RunRow {
  hasChildren?: boolean;
  request: RunRequest;
  result: RunResult | null;
  draft?: Draft | null;
  steers?: Steer[] | null;
}

/** Without what is stored for the run that it may become. */
export function shownSteer({ steerId, message, attachments }: Steer, afterCalls: number | undefined): Steer {
  return withoutNulls({ steerId, message, attachments, afterCalls });
}

export function runOf({ request, result: stored, hasChildren: _, draft, steers, ...columns }: RunRow): Run {
  const result = stored ?? { ...EMPTY_RESULT, tools: [], usage: { ...NO_USAGE } };
  const { input, attachments, choices, requeuedFrom, steeredFrom, operation, child } = request;
  const metadata = { ...request.metadata, ...result.metadata };
  return withoutNulls({
    ...columns,
    kind: operation?.kind ?? "turn",
    input,
    attachments,
    choices,
    steers: steers?.map((steer) => shownSteer(steer, result.steersRead?.[steer.steerId])),
    ...result,
    steersRead: undefined,
    delegated: undefined,
    setback: undefined,
    draft: draft && { ...draft, savedAt: new Date(draft.savedAt), expiresAt: new Date(draft.expiresAt) },
    metadata,
    requeuedFrom,
    steeredFrom,
    componentName: child?.name,
    step: child?.step,
  });
}

/** The runs of these rows, with all that is their own. A plain agent's small run costs no further query. */
async function ownRunsOf(sql: Sql, rows: RunRow[]): Promise<Run[]> {
  const runs = rows.map(runOf);
  for (const run of runs) {
    const tools = await wholeCalls(sql, run.runId, run.tools);
    if (!tools) throw runNotFound(run.runId);
    run.tools = tools;
    if (run.componentType !== "workflow") continue;
    const text = "SELECT value FROM journal WHERE run_id = $1 AND is_step ORDER BY position";
    run.steps = (await sql.query<{ value: StepResult }>(text, [run.runId])).map(({ value }) => value);
  }
  return runs;
}

/** The same with all their descendants. */
async function runsOf(sql: Sql, rows: RunRow[]): Promise<Run[]> {
  const runs = await ownRunsOf(sql, rows);
  for (const run of runs.filter((_, at) => rows[at]?.hasChildren)) {
    const text = `${RUNS} WHERE r.parent_run_id = $1 ORDER BY r.created_at`;
    run.children = await runsOf(sql, await sql.query<RunRow>(text, [run.runId]));
  }
  return runs;
}

/** All of a run at once, which for a team has no bound. A server reads with {@link runReader} instead. */
export async function readRun(sql: Sql, runId: string): Promise<Run | undefined> {
  return (await runsOf(sql, await sql.query<RunRow>(`${RUNS} WHERE r.id = $1`, [runId])))[0];
}

/** A run without its tool calls, its children and its steps. */
export async function readRunOutline(sql: Sql, runId: string): Promise<Run | undefined> {
  const [row] = await sql.query<RunRow>(`${OUTLINES} WHERE r.id = $1`, [runId]);
  return row && runOf(row);
}

const SIZES = `
SELECT ${sizeSql("request", "result")} AS size FROM runs WHERE id = ANY($1::uuid[])
UNION ALL SELECT size FROM steers WHERE run_id = ANY($1)
UNION ALL SELECT size FROM tool_calls WHERE run_id = ANY($1) AND $2
UNION ALL SELECT ${sizeSql("value")} FROM journal WHERE run_id = ANY($1) AND is_step AND $2`;

/** Reads runs without their children or, with `outlines`, as {@link readRunOutline} does. */
export function runReader(sql: Sql, { outlines = false } = {}): RowReader<Run> {
  const text = `${outlines ? OUTLINES : RUNS} WHERE r.id = ANY($1::uuid[]) ORDER BY array_position($1, r.id)`;
  return {
    sizeOf: (ids) => totalSize(sql, SIZES, [ids, !outlines]),
    async read(ids) {
      const rows = await sql.query<RunRow>(text, [ids]);
      return outlines ? rows.map(runOf) : ownRunsOf(sql, rows);
    },
  };
}

export type FactoryInput = Record<string, unknown>;

/** Whose a run is and where it stands, without what it was asked or has come to. It is small whatever the run. */
export type RunHead = Pick<
  Run,
  | "runId"
  | "sessionId"
  | "sessionSeq"
  | "componentType"
  | "componentId"
  | "parentRunId"
  | "componentName"
  | "userId"
  | "status"
  | "waitingOn"
  | "rewound"
  | "attempts"
  | "createdAt"
  | "startedAt"
  | "finishedAt"
>;

const HEAD = `
SELECT ${RUN_COLUMNS},
  CASE WHEN r.parent_run_id IS NOT NULL THEN json_field(json_field(r.request, 'child'), 'name') END AS "componentName"
FROM ${RUN_TABLES} WHERE r.id = $1`;

export async function readRunHead(sql: Sql, runId: string): Promise<RunHead | undefined> {
  const [row] = await sql.query<RunHead>(HEAD, [runId]);
  return row && withoutNulls(row);
}
