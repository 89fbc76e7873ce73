import { z } from "zod";
import type { JobHead, JobStats } from "../core/job.js";
import type { Run, RunStatus } from "../core/run.js";
import { epochSchema, epochSeconds, errorCodeSchema, objectSchema, pageQuerySchema, repeatedField } from "./fields.js";
import { runKindSchema, runStatusSchema } from "./run-parts.js";

const stateSchema = z.enum(["queued", "running", "paused", "completed", "failed", "cancelled"]);
type JobState = z.infer<typeof stateSchema>;

const STATE_OF: Record<RunStatus, JobState> = {
  PENDING: "queued",
  RUNNING: "running",
  PAUSED: "paused",
  COMPLETED: "completed",
  ERROR: "failed",
  CANCELLED: "cancelled",
};

export function statusesOf(states: JobState[]): RunStatus[] {
  return runStatusSchema.options.filter((status) => states.includes(STATE_OF[status]));
}

export const jobQuerySchema = z.object({
  status: repeatedField(stateSchema).optional().describe("May be repeated"),
  sort_by: z.enum(["created_at", "updated_at", "completed_at", "status", "attempt"]).default("created_at"),
  ...pageQuerySchema.shape,
});

export const jobSchema = z
  .object({
    id: z.string().describe("The run's id"),
    component_type: z.string(),
    component_id: z.string(),
    session_id: z.string(),
    parent_run_id: z.string().optional(),
    job_type: z.literal("run"),
    kind: runKindSchema,
    user_id: z.string().nullable(),
    payload: z.object({ input: z.string(), kwargs: objectSchema, session_seq: z.int() }),
    status: stateSchema,
    attempt: z.int(),
    max_attempts: z.int(),
    idempotency_key: z.string().nullable(),
    available_at: epochSchema.nullable(),
    locked_by: z.string().nullable(),
    locked_at: epochSchema.nullable(),
    error: z.string().nullable(),
    error_type: errorCodeSchema.optional(),
    requeued_from: z.string().optional().describe("The failed or cancelled run that this one goes on from."),
    requeued_as: z
      .string()
      .optional()
      .describe("The run that goes on from this one, once it has been retried or requeued."),
    created_at: epochSchema,
    updated_at: epochSchema,
    completed_at: epochSchema.nullable(),
  })
  .meta({ id: "Job" });

export const queueStatsSchema = z
  .object({
    counts: z.record(z.string(), z.int()).describe("By state. Zeros are left out"),
    oldest_queued_age_seconds: z.number().nullable(),
  })
  .meta({ id: "QueueStats" });

type StoredJob = JobHead & {
  request: { input: string; metadata?: object; outputSchema?: object; operation?: Pick<Run, "kind"> };
};

const timeOrNull = (time: Date | undefined): number | null => (time ? epochSeconds(time) : null);

export function wireJob(job: StoredJob, maxAttempts: number, requeuedAs?: string): z.infer<typeof jobSchema> {
  const { input, metadata, outputSchema } = job.request;
  return {
    id: job.runId,
    component_type: job.componentType,
    component_id: job.componentId,
    session_id: job.sessionId,
    parent_run_id: job.parentRunId,
    job_type: "run",
    kind: job.request.operation?.kind ?? "turn",
    user_id: job.userId ?? null,
    payload: { input, kwargs: { metadata, output_schema: outputSchema }, session_seq: job.sessionSeq },
    status: STATE_OF[job.status],
    attempt: job.attempt,
    max_attempts: maxAttempts,
    idempotency_key: job.idempotencyKey ?? null,
    available_at: timeOrNull(job.availableAt),
    locked_by: job.lockedBy ?? null,
    locked_at: timeOrNull(job.lockedAt),
    error: job.error?.message ?? null,
    error_type: job.error?.code,
    requeued_from: job.requeuedFrom,
    requeued_as: requeuedAs,
    created_at: epochSeconds(job.createdAt),
    updated_at: epochSeconds(job.updatedAt),
    completed_at: timeOrNull(job.finishedAt),
  };
}

export function wireQueueStats(stats: JobStats): z.infer<typeof queueStatsSchema> {
  const counts = runStatusSchema.options.map((status) => [STATE_OF[status], stats.counts[status]]);
  return {
    counts: Object.fromEntries(counts.filter(([, count]) => count)),
    oldest_queued_age_seconds: stats.oldestQueuedAgeSeconds ?? null,
  };
}
