import { z } from "zod";
import type { Failure } from "../errors.js";
import type { RunStatus } from "../run.js";
import { epochSchema, epochSeconds, errorCodeSchema, objectSchema, pageQuerySchema, repeatedField } from "./fields.js";
import { runStatusSchema } from "./run-parts.js";

const stateSchema = z.enum(["queued", "running", "paused", "completed", "failed", "cancelled"]);
type TicketState = z.infer<typeof stateSchema>;

const STATE_OF: Record<RunStatus, TicketState> = {
  PENDING: "queued",
  RUNNING: "running",
  PAUSED: "paused",
  COMPLETED: "completed",
  ERROR: "failed",
  CANCELLED: "cancelled",
};

export function statusesOf(states: TicketState[]): RunStatus[] {
  return runStatusSchema.options.filter((status) => states.includes(STATE_OF[status]));
}

export const ticketQuerySchema = z.object({
  status: repeatedField(stateSchema).optional().describe("May be repeated"),
  sort_by: z.enum(["created_at", "updated_at", "completed_at", "status", "attempt"]).default("created_at"),
  ...pageQuerySchema.shape,
});

export const ticketSchema = z
  .object({
    id: z.string().describe("The run's id"),
    component_type: z.string(),
    component_id: z.string(),
    session_id: z.string(),
    parent_run_id: z.string().optional(),
    job_type: z.literal("run"),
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
    requeued_from: z.string().optional().describe("The run that this one repeats."),
    requeued_as: z.string().optional().describe("The run that repeats this one, once it has been requeued."),
    created_at: epochSchema,
    updated_at: epochSchema,
    completed_at: epochSchema.nullable(),
  })
  .meta({ id: "Ticket" });

export const queueStatsSchema = z
  .object({
    counts: z.record(z.string(), z.int()).describe("By state. Zeros are left out"),
    oldest_queued_age_seconds: z.number().nullable(),
  })
  .meta({ id: "QueueStats" });

interface StoredTicket {
  runId: string;
  componentType: string;
  componentId: string;
  sessionId: string;
  parentRunId?: string;
  userId?: string;
  sessionSeq: number;
  request: { input: string; metadata?: object; outputSchema?: object };
  status: RunStatus;
  attempt: number;
  idempotencyKey?: string;
  availableAt?: Date;
  lockedBy?: string;
  lockedAt?: Date;
  error?: Failure;
  requeuedFrom?: string;
  requeuedAs?: string | undefined;
  createdAt: Date;
  updatedAt: Date;
  finishedAt?: Date;
}

const timeOrNull = (time: Date | undefined): number | null => (time ? epochSeconds(time) : null);

export function wireTicket(ticket: StoredTicket, maxAttempts: number): z.infer<typeof ticketSchema> {
  const { input, metadata, outputSchema } = ticket.request;
  return {
    id: ticket.runId,
    component_type: ticket.componentType,
    component_id: ticket.componentId,
    session_id: ticket.sessionId,
    parent_run_id: ticket.parentRunId,
    job_type: "run",
    user_id: ticket.userId ?? null,
    payload: { input, kwargs: { metadata, output_schema: outputSchema }, session_seq: ticket.sessionSeq },
    status: STATE_OF[ticket.status],
    attempt: ticket.attempt,
    max_attempts: maxAttempts,
    idempotency_key: ticket.idempotencyKey ?? null,
    available_at: timeOrNull(ticket.availableAt),
    locked_by: ticket.lockedBy ?? null,
    locked_at: timeOrNull(ticket.lockedAt),
    error: ticket.error?.message ?? null,
    error_type: ticket.error?.code,
    requeued_from: ticket.requeuedFrom,
    requeued_as: ticket.requeuedAs,
    created_at: epochSeconds(ticket.createdAt),
    updated_at: epochSeconds(ticket.updatedAt),
    completed_at: timeOrNull(ticket.finishedAt),
  };
}

export function wireQueueStats(stats: {
  counts: Partial<Record<RunStatus, number>>;
  oldestQueuedAgeSeconds?: number;
}): z.infer<typeof queueStatsSchema> {
  const counts = runStatusSchema.options.map((status) => [STATE_OF[status], stats.counts[status]]);
  return {
    counts: Object.fromEntries(counts.filter(([, count]) => count)),
    oldest_queued_age_seconds: stats.oldestQueuedAgeSeconds ?? null,
  };
}
