import type { Sql } from "../db/sql.js";
import type { Run, RunStatus } from "../protocol/run.js";
import type { JsonSchema } from "../protocol/turn.js";
import { NO_USAGE } from "../protocol/usage.js";

/** What a run was submitted to. The queue only compares it. */
export interface ComponentKey {
  type: string;
  id: string;
}

/** `runs.request`: what the caller asked for. */
export interface RunRequest {
  input: string;
  metadata?: Record<string, unknown>;
  outputSchema?: JsonSchema;
}

/** `runs.result`: what has come of it. Between two attempts it carries the usage so far. */
export type RunResult = Pick<
  Run,
  "content" | "output" | "tools" | "usage" | "model" | "error" | "cancellationStage" | "metadata"
>;

export const EMPTY_RESULT: Readonly<RunResult> = { content: "", tools: [], usage: NO_USAGE, metadata: {} };

/** Where a run stands. Every transaction locks in this order: session, lane, run. */
export interface RunPlace {
  sessionId: string;
  laneId: string;
  runId: string;
}

interface RunRow {
  sessionId: string;
  agentId: string;
  userId: string | null;
  status: RunStatus;
  request: RunRequest;
  result: RunResult | null;
  attempt: number;
  createdAt: Date;
  startedAt: Date | null;
  finishedAt: Date | null;
}

export async function readRun(sql: Sql, runId: string): Promise<Run | undefined> {
  const [row] = await sql.query<RunRow>(
    `SELECT r.session_id AS "sessionId", s.component_id AS "agentId", s.user_id AS "userId", r.status, r.request,
            r.result, r.attempt, r.created_at AS "createdAt", r.started_at AS "startedAt", r.finished_at AS "finishedAt"
     FROM runs r JOIN sessions s ON s.id = r.session_id WHERE r.id = $1`,
    [runId],
  );
  if (!row) return undefined;
  const result = row.result ?? structuredClone(EMPTY_RESULT);
  return {
    runId,
    sessionId: row.sessionId,
    agentId: row.agentId,
    ...(row.userId !== null && { userId: row.userId }),
    status: row.status,
    input: row.request.input,
    ...result,
    metadata: { ...row.request.metadata, ...result.metadata },
    attempts: row.attempt,
    createdAt: row.createdAt,
    ...(row.startedAt && { startedAt: row.startedAt }),
    ...(row.finishedAt && { finishedAt: row.finishedAt }),
  };
}
